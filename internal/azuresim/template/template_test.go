package template_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/azscaler/azscaler/internal/azuresim/template"
)

type object = map[string]any

var scope = template.Scope{Subscription: "s", Group: "g", Location: "eastus"}

// expand takes a template's sections, and its parameters, as JSON without the outer braces.
func expand(t *testing.T, sections, parameters string) (*template.Plan, error) {
	t.Helper()
	body, given := object{"$schema": "s", "contentVersion": "1", "resources": []any{}}, object{}
	for source, into := range map[*string]*object{&sections: &body, &parameters: &given} {
		if err := json.Unmarshal([]byte("{"+*source+"}"), into); err != nil {
			t.Fatal(err)
		}
	}
	return template.Expand(body, given, scope)
}

func evaluate(expression string) string {
	plan, err := template.Expand(object{
		"$schema": "s", "contentVersion": "1", "resources": []any{}, "outputs": object{"x": expression},
		"variables": object{"Sizes": object{"a": object{"disks": []any{4.0, 8.0}}}},
	}, nil, scope)
	if err != nil {
		return err.Error()
	}
	outputs, err := plan.Outputs(nil)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(outputs["x"])
}

func TestExpressions(t *testing.T) {
	for expression, want := range map[string]string{
		"[[literal]":                                 "[literal]",
		"[concat('it''s ', add(-1, 3))]":             "it's 2",
		"[variables('sizes')['a'].DISKS[1]]":         "8",
		"[if(equals(1, 1), 'yes', div(1, 0))]":       "yes",
		"[int(split('10.0.0.5', '.')[3])]":           "5",
		"[padLeft(mod(17, 10), 3, '0')]":             "007",
		"[take(toLower('ABCDEF'), 3)]":               "abc",
		"[length(uniqueString('a'))]":                "13",
		"[format('{0}-{1}', 'a', 2)]":                "a-2",
		"[resourceId('other', 'A.B/c/d', 'x', 'y')]": "/subscriptions/s/resourceGroups/other/providers/A.B/c/x/d/y",
	} {
		if got := evaluate(expression); got != want {
			t.Errorf("%s = %s, want %s", expression, got, want)
		}
	}
}

func TestBadExpressions(t *testing.T) {
	for expression, want := range map[string]string{
		"[div(1, 0)]":                           "divide by zero",
		"[add(1, 'a')]":                         "argument 2",
		"[concat('a']":                          "ends too soon",
		"[nope()]":                              "'nope' is not valid",
		"[copyIndex()]":                         "outside its copy loop",
		"[variables('sizes').a.disks[2]]":       "out of bounds",
		"[reference('A.B/c/x').y]":              "needs an API version",
		"[" + strings.Repeat("not(", 500) + "]": "nested",
	} {
		if got := evaluate(expression); !strings.Contains(got, want) {
			t.Errorf("%.40s = %s, want an error with %q", expression, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const thing, count = `"type": "A.B/c", "apiVersion": "1"`, `"parameters": {"n": {"type": "int", "allowedValues": [1, 2]}}`
	for _, c := range []struct{ sections, parameters, want string }{
		{count, ``, "not provided"},
		{count, `"n": {"value": 3}`, "allowed value"},
		{count, `"n": {"value": "1"}`, "not of type 'int'"},
		{``, `"extra": {"value": 1}`, "'extra' is not valid"},
		{`"variables": {"a": "[variables('a')]"}, "outputs": {"x": "[variables('a')]"}`, ``, "depends on itself"},
		{`"resources": [{` + thing + `, "name": "x", "dependsOn": ["y"]}]`, ``, "'y' is not defined"},
		{`"resources": [{` + thing + `, "name": "x", "dependsOn": ["A.B/c/x"]}]`, ``, "circular"},
		{`"resources": [{` + thing + `, "name": "x/y"}]`, ``, "segment lengths"},
		{`"resources": [{` + thing + `, "name": "x", "copy": {"name": "l", "count": 2}}]`, ``, "multiple times"},
		{`"resources": [{` + thing + `, "name": "x", "copy": {"name": "l", "count": -1}}]`, ``, "copy count"},
	} {
		if _, err := expand(t, c.sections, c.parameters); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %s: error = %v, want %q", c.sections, c.parameters, err, c.want)
		}
	}
}

func TestLoopsAndDependencies(t *testing.T) {
	const thing = `"type": "A.B/c", "apiVersion": "1"`
	plan, err := expand(t, `"resources": [
		{`+thing+`, "name": "[concat('n', copyIndex(5))]", "copy": {"name": "loop", "count": 2}},
		{`+thing+`, "name": "never", "copy": {"name": "empty", "count": 0}},
		{`+thing+`, "name": "off", "condition": "[false()]"},
		{`+thing+`, "name": "all", "dependsOn": ["loop", "empty", "off"]},
		{`+thing+`, "name": "reader", "properties": {"copy": [{"name": "list", "count": 2, "input": "[concat(reference('n6').key, copyIndex('list'))]"}]}}
	]`, "")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range plan.Resources {
		got = append(got, fmt.Sprint(r.Name, ":", len(r.DependsOn)))
	}
	if want := "[n5:0 n6:0 all:2 reader:1]"; fmt.Sprint(got) != want {
		t.Fatalf("resources and their dependencies = %v, want %s", got, want)
	}
	body, err := plan.Resources[3].Body(func(id string) (object, bool) {
		return object{"properties": object{"key": "k"}}, strings.HasSuffix(id, "/A.B/c/n6")
	})
	if want := "map[properties:map[list:[k0 k1]]]"; err != nil || fmt.Sprint(body) != want {
		t.Errorf("body = %v, %v, want %s", body, err, want)
	}
}

func FuzzExpression(f *testing.F) {
	for _, seed := range []string{"substring('abc', 1, 2)", "last(skip(split('a,b', ','), 1))", "variables('sizes').a.disks[0]", "resourceId('A.B/c', 'x')"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if first, second := evaluate("["+source+"]"), evaluate("["+source+"]"); first != second {
			t.Errorf("[%s] gave %s and then %s", source, first, second)
		}
	})
}
