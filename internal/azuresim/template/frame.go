package template

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// frame is what an expression can see.
type frame struct {
	plan *Plan
	// loops holds the index of each enclosing copy loop by its name in lower case, and the resource's under "".
	loops map[string]int
	// read is nil until the deployment runs. Before that, reference() is pending.
	read Reader
	// uses collects the template's resources that reference() names. It is nil where reference() is not allowed.
	uses *[]*Resource
}

// value evaluates every expression in a JSON value, and expands its copy loops.
func (f *frame) value(value any) (any, error) {
	switch value := value.(type) {
	case string:
		return f.text(value)
	case []any:
		out := make([]any, len(value))
		for i := range value {
			var err error
			if out[i], err = f.value(value[i]); err != nil {
				return nil, err
			}
		}
		return out, nil
	case object:
		return f.object(value)
	}
	return normal(value), nil
}

func (f *frame) text(text string) (any, error) {
	if !strings.HasPrefix(text, "[") || !strings.HasSuffix(text, "]") {
		return text, nil
	}
	if strings.HasPrefix(text, "[[") {
		return text[1:], nil
	}
	parsed, known := f.plan.parsed[text]
	if !known {
		var err error
		if parsed, err = parse(text[1 : len(text)-1]); err != nil {
			return nil, err
		}
		f.plan.parsed[text] = parsed
	}
	return parsed.evaluate(f)
}

func (f *frame) object(in object) (object, error) {
	out := make(object, len(in))
	for _, key := range slices.Sorted(maps.Keys(in)) {
		if loops, isArray := in[key].([]any); isArray && key == "copy" {
			for _, loop := range loops {
				var err error
				if out[textField(loop, "name")], err = f.repeat(loop); err != nil {
					return nil, err
				}
			}
			continue
		}
		name, err := f.text(key)
		if err == nil {
			out[stringOf(name)], err = f.value(in[key])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return out, nil
}

// repeat expands the copy loop of a property or a variable.
func (f *frame) repeat(loop any) ([]any, error) {
	count, err := f.count(loop)
	out := make([]any, count)
	for i := 0; i < count && err == nil; i++ {
		out[i], err = f.inLoop(i, textField(loop, "name")).value(field(loop, "input"))
	}
	return out, err
}

func (f *frame) count(loop any) (int, error) {
	value, err := f.value(field(loop, "count"))
	if err != nil {
		return 0, fmt.Errorf("copy count: %w", err)
	}
	count, isInt := value.(int)
	if !isInt || count < 0 || count > maxResources {
		return 0, fmt.Errorf("the copy count of '%s' is %v, but must be an integer from 0 to %d", textField(loop, "name"), value, maxResources)
	}
	return count, nil
}

func (f *frame) inLoop(i int, names ...string) *frame {
	inner := *f
	inner.loops = map[string]int{}
	maps.Copy(inner.loops, f.loops)
	for _, name := range names {
		inner.loops[strings.ToLower(name)] = i
	}
	return &inner
}

// call applies a function. A mistake in the arguments is left in them.
func (f *frame) call(a *arguments) (any, error) {
	scope := f.plan.scope
	switch a.function {
	case "parameters":
		return f.plan.named("parameter", a.text(0), f.plan.parameter)
	case "variables":
		return f.plan.named("variable", a.text(0), f.plan.variable)
	case "copyindex":
		return f.copyIndex(a), nil
	case "resourceid":
		return scope.resourceID(all[string](a))
	case "reference":
		return f.reference(a)
	case "resourcegroup":
		return object{"id": scope.groupID(), "name": scope.Group, "location": scope.Location}, nil
	case "subscription":
		return object{"id": "/subscriptions/" + scope.Subscription, "subscriptionId": scope.Subscription, "tenantId": scope.Subscription}, nil
	case "deployment":
		return object{"name": scope.Deployment}, nil
	}
	if function, known := functions[a.function]; known {
		return function(a), nil
	}
	return nil, fmt.Errorf("the template function '%s' is not valid", a.function)
}

func (f *frame) copyIndex(a *arguments) any {
	name, offset := "", 0
	for i, value := range a.values {
		if text, isName := value.(string); isName && i == 0 {
			name = strings.ToLower(text)
		} else {
			offset = a.number(i)
		}
	}
	i, inLoop := f.loops[name]
	if !inLoop {
		return a.fail("is not expected outside its copy loop")
	}
	return i + offset
}

func (f *frame) reference(a *arguments) (any, error) {
	if f.uses == nil {
		return a.fail("is not expected at this location"), nil
	}
	name := a.text(0)
	id := f.plan.scope.qualify(name)
	if found := f.plan.match(name); len(found) > 0 {
		id, *f.uses = found[0].ID, append(*f.uses, found[0])
	} else if len(a.values) < 2 {
		return nil, fmt.Errorf("the resource '%s' is not defined in the template, so reference() needs an API version", name)
	}
	if f.read == nil {
		return pending{}, nil
	}
	resource, exists := f.read(id)
	switch {
	case !exists:
		return nil, fmt.Errorf("%w: %s", ErrNotFound, id)
	case len(a.values) > 2 && strings.EqualFold(a.text(2), "Full"):
		return resource, nil
	}
	return resource["properties"], nil
}

// named evaluates a parameter or a variable once.
func (p *Plan) named(kind, name string, evaluate func(string) (any, error)) (any, error) {
	key := kind + " " + strings.ToLower(name)
	if value, known := p.values[key]; known {
		if isPending(value) {
			return nil, errCircular
		}
		return value, nil
	}
	p.values[key] = pending{}
	value, err := evaluate(name)
	if err != nil {
		delete(p.values, key)
		return nil, fmt.Errorf("the %s '%s' is not valid: %w", kind, name, err)
	}
	p.values[key] = value
	return value, nil
}

var (
	errUndefined = errors.New("it is not defined in the template")
	errCircular  = errors.New("it depends on itself")
)

func (p *Plan) variable(name string) (any, error) {
	f, variables := &frame{plan: p}, objectField(p.template, "variables")
	for _, loop := range arrayField(variables, "copy") {
		if strings.EqualFold(textField(loop, "name"), name) {
			return f.repeat(loop)
		}
	}
	value, defined := lookUp(variables, name)
	if !defined {
		return nil, errUndefined
	}
	return f.value(value)
}

// parameter never puts a value in an error, since it may be a secret.
func (p *Plan) parameter(name string) (any, error) {
	definition := objectField(objectField(p.template, "parameters"), name)
	if definition == nil {
		return nil, errUndefined
	}
	given := objectField(p.given, name)
	value, provided := lookUp(given, "value")
	if field(given, "reference") != nil {
		return "from Key Vault", nil
	}
	if !provided {
		fallback, hasDefault := lookUp(definition, "defaultValue")
		if !hasDefault {
			return nil, errors.New("its value is not provided")
		}
		var err error
		if value, err = (&frame{plan: p}).value(fallback); err != nil {
			return nil, err
		}
	}
	value = normal(value)
	return value, checkParameter(definition, value)
}

func checkParameter(definition object, value any) error {
	kind := strings.ToLower(textField(definition, "type"))
	examples := map[string]any{"string": "", "int": 0, "bool": false, "array": []any{}, "object": object{}}
	if example, known := examples[strings.TrimPrefix(kind, "secure")]; !known || reflect.TypeOf(example) != reflect.TypeOf(value) {
		return fmt.Errorf("its value is not of type '%s'", kind)
	}
	isValue := func(allowed any) bool { return strings.EqualFold(stringOf(allowed), stringOf(value)) }
	if allowed := arrayField(definition, "allowedValues"); allowed != nil && kind != "array" && !slices.ContainsFunc(allowed, isValue) {
		return errors.New("its value is not part of the allowed value(s)")
	}
	if n, isInt := value.(int); isInt {
		if least, set := normal(field(definition, "minValue")).(int); set && n < least {
			return fmt.Errorf("its value must be at least %d", least)
		}
		if most, set := normal(field(definition, "maxValue")).(int); set && n > most {
			return fmt.Errorf("its value must be at most %d", most)
		}
	}
	return nil
}

// normal turns JSON's whole numbers into the language's integers.
func normal(value any) any {
	if n, isFloat := value.(float64); isFloat && n == float64(int(n)) {
		return int(n)
	}
	return value
}

// lookUp ignores the case of keys, as the language does.
func lookUp(o object, key string) (any, bool) {
	if value, found := o[key]; found {
		return value, true
	}
	for candidate, value := range o {
		if strings.EqualFold(candidate, key) {
			return value, true
		}
	}
	return nil, false
}

func field(from any, key string) any {
	o, _ := from.(object)
	value, _ := lookUp(o, key)
	return value
}

func textField(from any, key string) string {
	value, _ := field(from, key).(string)
	return value
}

func objectField(from any, key string) object {
	value, _ := field(from, key).(object)
	return value
}

func arrayField(from any, key string) []any {
	value, _ := field(from, key).([]any)
	return value
}
