package template

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxDepth bounds the nesting of expressions, so that no template can exhaust the stack.
const maxDepth = 200

// The nodes of a parsed expression.
type (
	expression interface{ evaluate(*frame) (any, error) }

	literal struct{ value any }
	call    struct {
		name string
		args []expression
	}
	// selection is both x.key and x[key].
	selection struct{ from, key expression }
)

type parser struct {
	source string
	at     int
	depth  int
}

// parse reads what stands between an expression's square brackets.
func parse(source string) (expression, error) {
	p := &parser{source: source}
	parsed, err := p.expression()
	if err == nil && p.peek() != 0 {
		err = p.unexpected()
	}
	return parsed, err
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.source); p.at++ {
		if c := p.source[p.at]; !strings.ContainsRune(" \t\r\n", rune(c)) {
			return c
		}
	}
	return 0
}

func (p *parser) accept(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

func (p *parser) unexpected() error {
	if p.peek() == 0 {
		return errors.New("the expression ends too soon")
	}
	return fmt.Errorf("unexpected %q at position %d of the expression", p.source[p.at], p.at+1)
}

func (p *parser) word() string {
	p.peek()
	start := p.at
	for ; p.at < len(p.source); p.at++ {
		c := p.source[p.at]
		if isWord := c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '_' || c == '-' && p.at == start; !isWord {
			break
		}
	}
	return p.source[start:p.at]
}

func (p *parser) expression() (expression, error) {
	defer func(depth int) { p.depth = depth }(p.depth)
	if p.depth++; p.depth > maxDepth {
		return nil, fmt.Errorf("the expression is nested more than %d deep", maxDepth)
	}
	parsed, err := p.operand()
	for ; err == nil && p.depth <= maxDepth; p.depth++ {
		switch {
		case p.accept('.'):
			key := p.word()
			if key == "" {
				return nil, p.unexpected()
			}
			parsed = selection{parsed, literal{key}}
		case p.accept('['):
			var key expression
			if key, err = p.expression(); err == nil && !p.accept(']') {
				err = p.unexpected()
			}
			parsed = selection{parsed, key}
		default:
			return parsed, nil
		}
	}
	return parsed, err
}

func (p *parser) operand() (expression, error) {
	if p.accept('\'') {
		return p.quoted()
	}
	word := p.word()
	if n, err := strconv.Atoi(word); err == nil {
		return literal{n}, nil
	}
	if word == "" || !p.accept('(') {
		return nil, p.unexpected()
	}
	c := call{name: strings.ToLower(word)}
	for !p.accept(')') {
		if len(c.args) > 0 && !p.accept(',') {
			return nil, p.unexpected()
		}
		arg, err := p.expression()
		if err != nil {
			return nil, err
		}
		c.args = append(c.args, arg)
	}
	return c, nil
}

// quoted reads a string whose opening quote has been taken. Two quotes stand for one.
func (p *parser) quoted() (expression, error) {
	var value strings.Builder
	for {
		before, after, closed := strings.Cut(p.source[p.at:], "'")
		if !closed {
			return nil, errors.New("a string in the expression is not closed")
		}
		value.WriteString(before)
		p.at += len(before) + 1
		if !strings.HasPrefix(after, "'") {
			return literal{value.String()}, nil
		}
		value.WriteByte('\'')
		p.at++
	}
}

// pending stands for a value that depends on a resource which has not been deployed yet.
type pending struct{}

func (l literal) evaluate(*frame) (any, error) { return l.value, nil }

func (s selection) evaluate(f *frame) (any, error) {
	from, err := s.from.evaluate(f)
	if err != nil {
		return nil, err
	}
	key, err := s.key.evaluate(f)
	if err != nil {
		return nil, err
	}
	if isPending(from) || isPending(key) {
		return pending{}, nil
	}
	switch from := from.(type) {
	case object:
		if value, found := lookUp(from, fmt.Sprint(key)); found {
			return normal(value), nil
		}
		return nil, fmt.Errorf("the property '%v' doesn't exist", key)
	case []any:
		if i, isInt := key.(int); isInt && i >= 0 && i < len(from) {
			return normal(from[i]), nil
		}
		return nil, fmt.Errorf("the array index '%v' is out of bounds", key)
	}
	return nil, fmt.Errorf("'%v' cannot be selected from a value that is neither an object nor an array", key)
}

func (c call) evaluate(f *frame) (any, error) {
	if c.name == "if" && len(c.args) == 3 {
		return c.branch(f)
	}
	args := make([]any, len(c.args))
	waits := false
	for i, arg := range c.args {
		var err error
		if args[i], err = arg.evaluate(f); err != nil {
			return nil, err
		}
		waits = waits || isPending(args[i])
	}
	if waits {
		return pending{}, nil
	}
	a := &arguments{function: c.name, values: args}
	value, err := f.call(a)
	if a.err != nil {
		return nil, a.err
	}
	if text, isText := value.(string); isText && len(text) > maxValueLength {
		return nil, fmt.Errorf("the result of '%s' is too long", c.name)
	}
	return value, err
}

// branch evaluates only the side of an if that is taken.
func (c call) branch(f *frame) (any, error) {
	condition, err := c.args[0].evaluate(f)
	if err != nil || isPending(condition) {
		return condition, err
	}
	switch taken, isBool := condition.(bool); {
	case !isBool:
		return nil, errors.New("the function 'if' expects a boolean as its first argument")
	case taken:
		return c.args[1].evaluate(f)
	}
	return c.args[2].evaluate(f)
}

func isPending(value any) bool {
	_, is := value.(pending)
	return is
}
