package azuresim

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// object is open JSON. Stored objects hold only objects, []any and scalars, so that the functions below can walk them.
type object = map[string]any

// dig follows a dotted path. Like Resource Manager, it ignores the case of keys.
func dig(o object, path string) any {
	key, rest, nested := strings.Cut(path, ".")
	value := o[spelling(o, key)]
	if !nested {
		return value
	}
	inner, _ := value.(object)
	return dig(inner, rest)
}

// spelling returns key as the map spells it, or unchanged if the map lacks it.
func spelling[V any](m map[string]V, key string) string {
	if _, exact := m[key]; !exact {
		for candidate := range m {
			if strings.EqualFold(candidate, key) {
				return candidate
			}
		}
	}
	return key
}

func text(o object, path string) string {
	value, _ := dig(o, path).(string)
	return value
}

// says reports whether the text at path is want, in any case.
func says(o object, path, want string) bool { return strings.EqualFold(text(o, path), want) }

func truth(o object, path string) bool {
	value, _ := dig(o, path).(bool)
	return value
}

// number also reads digits in quotes, which Azure accepts and templates rely on.
func number(o object, path string) (int, bool) {
	switch value := dig(o, path).(type) {
	case int:
		return value, true
	case float64:
		return int(value), value == float64(int32(value))
	case string:
		n, err := strconv.Atoi(value)
		return n, err == nil
	}
	return 0, false
}

func child(o object, path string) object {
	value, _ := dig(o, path).(object)
	return value
}

// elements returns the members of the array at path that are of type T.
func elements[T any](o object, path string) []T {
	values, _ := dig(o, path).([]any)
	var out []T
	for _, value := range values {
		if typed, ok := value.(T); ok {
			out = append(out, typed)
		}
	}
	return out
}

func children(o object, path string) []object { return elements[object](o, path) }

// assign sets a dotted path, creating the objects on the way. A nil value removes the key.
func assign(o object, path string, value any) {
	key, rest, nested := strings.Cut(path, ".")
	spelt := spelling(o, key)
	if !nested {
		delete(o, spelt)
		if value != nil {
			o[key] = value
		}
		return
	}
	inner, _ := o[spelt].(object)
	if inner == nil {
		if value == nil {
			return
		}
		inner = object{}
		o[spelt] = inner
	}
	assign(inner, rest, value)
}

// fill assigns a default.
func fill(o object, path string, value any) {
	if dig(o, path) == nil {
		assign(o, path, value)
	}
}

// merge applies a PATCH: objects are merged and anything else is replaced.
func merge(into, patch object) object {
	for key, value := range patch {
		key = spelling(into, key)
		old, _ := into[key].(object)
		if inner, ok := value.(object); ok && old != nil {
			merge(old, inner)
		} else if value == nil {
			delete(into, key)
		} else {
			into[key] = cloneValue(value)
		}
	}
	return into
}

func clone(o object) object {
	out := make(object, len(o))
	for key, value := range o {
		out[key] = cloneValue(value)
	}
	return out
}

func cloneValue(value any) any {
	switch typed := value.(type) {
	case object:
		return clone(typed)
	case []any:
		out := make([]any, len(typed))
		for i := range typed {
			out[i] = cloneValue(typed[i])
		}
		return out
	}
	return value
}

func array[T any](values ...T) []any {
	out := make([]any, len(values))
	for i := range values {
		out[i] = values[i]
	}
	return out
}

func stringObject(values map[string]string) object {
	out := make(object, len(values))
	for key, value := range values {
		out[key] = value
	}
	return out
}

// decoded returns what a client would get by decoding the value's JSON.
func decoded(value any) (object, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encoding JSON: %w", err)
	}
	var out object
	if err := json.Unmarshal(data, &out); err != nil {
		return nil, fmt.Errorf("decoding JSON: %w", err)
	}
	return out, nil
}

func reference(id string) object { return object{"id": id} }

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.0000000+00:00") }

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
