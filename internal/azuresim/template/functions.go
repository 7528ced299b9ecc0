package template

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// maxValueLength bounds a string or an array that a function builds.
const maxValueLength = 4 << 20

// arguments hands a function its arguments by type, and remembers the first that was missing or wrong.
type arguments struct {
	function string
	values   []any
	err      error
}

func (a *arguments) fail(format string, args ...any) any {
	if a.err == nil {
		a.err = fmt.Errorf("the function '%s' %s", a.function, fmt.Sprintf(format, args...))
	}
	return nil
}

func (a *arguments) at(i int) any {
	if i >= len(a.values) {
		return a.fail("expects at least %d arguments", i+1)
	}
	return a.values[i]
}

func argument[T any](a *arguments, i int) T {
	typed, matches := a.at(i).(T)
	if !matches {
		a.fail("cannot take a value of that type as argument %d", i+1)
	}
	return typed
}

func all[T any](a *arguments) []T {
	out := make([]T, max(len(a.values), 1))
	for i := range out {
		out[i] = argument[T](a, i)
	}
	return out
}

func (a *arguments) text(i int) string { return argument[string](a, i) }
func (a *arguments) number(i int) int  { return argument[int](a, i) }

// functions are those whose result depends on their arguments alone, by their names in lower case.
var functions = map[string]func(*arguments) any{
	"add":             func(a *arguments) any { return a.number(0) + a.number(1) },
	"sub":             func(a *arguments) any { return a.number(0) - a.number(1) },
	"mul":             func(a *arguments) any { return a.number(0) * a.number(1) },
	"div":             func(a *arguments) any { return a.number(0) / divisor(a) },
	"mod":             func(a *arguments) any { return a.number(0) % divisor(a) },
	"min":             func(a *arguments) any { return slices.Min(all[int](a)) },
	"max":             func(a *arguments) any { return slices.Max(all[int](a)) },
	"less":            func(a *arguments) any { return a.number(0) < a.number(1) },
	"lessorequals":    func(a *arguments) any { return a.number(0) <= a.number(1) },
	"greater":         func(a *arguments) any { return a.number(0) > a.number(1) },
	"greaterorequals": func(a *arguments) any { return a.number(0) >= a.number(1) },
	"equals":          func(a *arguments) any { return reflect.DeepEqual(a.at(0), a.at(1)) },

	"true":  func(*arguments) any { return true },
	"false": func(*arguments) any { return false },
	"null":  func(*arguments) any { return nil },
	"not":   func(a *arguments) any { return !argument[bool](a, 0) },
	"and":   func(a *arguments) any { return !slices.Contains(all[bool](a), false) },
	"or":    func(a *arguments) any { return slices.Contains(all[bool](a), true) },

	"string": func(a *arguments) any { return stringOf(a.at(0)) },
	"bool": func(a *arguments) any {
		return strings.EqualFold(stringOf(a.at(0)), "true") || stringOf(a.at(0)) == "1"
	},
	"base64":  func(a *arguments) any { return base64.StdEncoding.EncodeToString([]byte(a.text(0))) },
	"tolower": func(a *arguments) any { return strings.ToLower(a.text(0)) },
	"toupper": func(a *arguments) any { return strings.ToUpper(a.text(0)) },
	"trim":    func(a *arguments) any { return strings.TrimSpace(a.text(0)) },
	"startswith": func(a *arguments) any {
		return strings.HasPrefix(strings.ToLower(a.text(0)), strings.ToLower(a.text(1)))
	},
	"endswith": func(a *arguments) any {
		return strings.HasSuffix(strings.ToLower(a.text(0)), strings.ToLower(a.text(1)))
	},
	// Azure does not publish its hashes. These have the same form and are as repeatable.
	"uniquestring": func(a *arguments) any { return strings.ToLower(base32.StdEncoding.EncodeToString(hash(a))[:13]) },
	"guid": func(a *arguments) any {
		h := hash(a)
		return fmt.Sprintf("%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16])
	},

	"createarray": func(a *arguments) any { return a.values },
	"length":      func(a *arguments) any { return length(a) },
	"empty":       func(a *arguments) any { return a.at(0) == nil || length(a) == 0 },
	"take":        func(a *arguments) any { return section(a, 0, a.number(1)) },
	"skip":        func(a *arguments) any { return section(a, a.number(1), length(a)) },
	"first":       func(a *arguments) any { return element(a, 0) },
	"last":        func(a *arguments) any { return element(a, length(a)-1) },

	"int": toInt, "json": fromJSON, "concat": concat, "contains": contains, "split": split, "replace": replace,
	"substring": substring, "padleft": padLeft, "format": format, "union": union, "coalesce": coalesce,
}

func divisor(a *arguments) int {
	if a.number(1) == 0 {
		a.fail("cannot divide by zero")
		return 1
	}
	return a.number(1)
}

func hash(a *arguments) []byte {
	sum := sha256.Sum256([]byte(strings.Join(all[string](a), "-")))
	return sum[:]
}

func stringOf(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case bool:
		return map[bool]string{true: "True", false: "False"}[value]
	}
	encoded, _ := json.Marshal(value) // it was decoded from JSON
	return string(encoded)
}

func toInt(a *arguments) any {
	n, err := strconv.Atoi(stringOf(a.at(0)))
	if err != nil {
		return a.fail("cannot convert its argument to an integer")
	}
	return n
}

func fromJSON(a *arguments) any {
	var value any
	if err := json.Unmarshal([]byte(a.text(0)), &value); err != nil {
		return a.fail("cannot read its argument: %v", err)
	}
	return normal(value)
}

func concat(a *arguments) any {
	if _, arrays := a.at(0).([]any); arrays {
		joined := slices.Concat(all[[]any](a)...)
		if len(joined) > maxValueLength {
			return a.fail("gives too long an array")
		}
		return joined
	}
	var joined strings.Builder
	for _, value := range a.values {
		if joined.WriteString(stringOf(value)); joined.Len() > maxValueLength {
			break // the caller refuses it
		}
	}
	return joined.String()
}

func length(a *arguments) int {
	switch value := a.at(0).(type) {
	case []any:
		return len(value)
	case object:
		return len(value)
	}
	return len(a.text(0))
}

// section cuts an array or a string, keeping within its bounds.
func section(a *arguments, from, to int) any {
	if values, isArray := a.at(0).([]any); isArray {
		to = max(0, min(to, len(values)))
		return values[max(0, min(from, to)):to]
	}
	to = max(0, min(to, len(a.text(0))))
	return a.text(0)[max(0, min(from, to)):to]
}

func element(a *arguments, i int) any {
	one := section(a, i, i+1)
	if values, isArray := one.([]any); isArray {
		return append(slices.Clip(values), nil)[0]
	}
	return one
}

func contains(a *arguments) any {
	switch container := a.at(0).(type) {
	case []any:
		return slices.ContainsFunc(container, func(value any) bool { return reflect.DeepEqual(normal(value), a.at(1)) })
	case object:
		_, found := lookUp(container, a.text(1))
		return found
	}
	return strings.Contains(a.text(0), stringOf(a.at(1)))
}

func split(a *arguments) any {
	var parts []any
	for part := range strings.SplitSeq(a.text(0), a.text(1)) {
		parts = append(parts, part)
	}
	return parts
}

func replace(a *arguments) any {
	if strings.Count(a.text(0), a.text(1))*len(a.text(2)) > maxValueLength {
		return a.fail("gives too long a string")
	}
	return strings.ReplaceAll(a.text(0), a.text(1), a.text(2))
}

func substring(a *arguments) any {
	text, from := a.text(0), a.number(1)
	to := len(text)
	if len(a.values) > 2 {
		to = from + a.number(2)
	}
	if from < 0 || to < from || to > len(text) {
		return a.fail("must refer to a location within the string")
	}
	return text[from:to]
}

func padLeft(a *arguments) any {
	text, width, padding := stringOf(a.at(0)), a.number(1), " "
	if len(a.values) > 2 {
		padding = a.text(2)
	}
	if len(padding) != 1 || width < 0 || width > maxValueLength {
		return a.fail("expects a reasonable width and one padding character")
	}
	return strings.Repeat(padding, max(0, width-len(text))) + text
}

func format(a *arguments) any {
	var pairs []string
	for i := 1; i < len(a.values); i++ {
		pairs = append(pairs, "{"+strconv.Itoa(i-1)+"}", stringOf(a.values[i]))
	}
	return strings.NewReplacer(pairs...).Replace(a.text(0))
}

func union(a *arguments) any {
	if _, arrays := a.at(0).([]any); arrays {
		merged := []any{}
		for _, value := range slices.Concat(all[[]any](a)...) {
			if !slices.ContainsFunc(merged, func(seen any) bool { return reflect.DeepEqual(seen, value) }) {
				merged = append(merged, value)
			}
		}
		return merged
	}
	merged := object{}
	for _, o := range all[object](a) {
		maps.Copy(merged, o)
	}
	return merged
}

func coalesce(a *arguments) any {
	for _, value := range a.values {
		if value != nil {
			return value
		}
	}
	return nil
}
