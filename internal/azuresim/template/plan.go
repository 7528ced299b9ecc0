// Package template evaluates Resource Manager templates: enough of the language for those that aks-engine generates.
// Linked templates, user-defined functions and the list functions are not supported.
package template

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// object is open JSON.
type object = map[string]any

// maxResources is Resource Manager's limit, counted after copy loops are expanded.
const maxResources = 800

// ErrNotFound is wrapped by the error of a reference() to a resource that does not exist.
var ErrNotFound = errors.New("the referenced resource was not found")

// Reader returns a deployed resource as a GET would.
type Reader func(id string) (resource map[string]any, exists bool)

// Scope is where a template is deployed.
type Scope struct{ Subscription, Group, Location, Deployment string }

// Plan is a valid template with its parameters applied. It is not safe for concurrent use.
type Plan struct {
	// Resources is in the template's order, without those whose condition is false.
	Resources []*Resource

	scope    Scope
	template object
	given    object
	values   map[string]any
	parsed   map[string]expression
	// names finds resources by each name that dependsOn may use, in lower case. An empty loop has an empty entry.
	names map[string][]*Resource
}

// Resource is one resource that a deployment writes.
type Resource struct {
	ID, Type, Name string
	// DependsOn is what must be deployed first, whether by dependsOn or by reference().
	DependsOn []*Resource
	// Preview is the body as far as it is known beforehand. What depends on reference() has no usable type.
	Preview map[string]any

	definition object
	frame      *frame
	skipped    bool
}

// Expand validates a template as Resource Manager does before it accepts a deployment.
// Parameters has the form {"name": {"value": ...}}.
func Expand(template, parameters map[string]any, scope Scope) (*Plan, error) {
	p := &Plan{
		scope: scope, template: template, given: parameters,
		values: map[string]any{}, parsed: map[string]expression{}, names: map[string][]*Resource{},
	}
	for _, key := range []string{"$schema", "contentVersion", "resources"} {
		if field(template, key) == nil {
			return nil, fmt.Errorf("the required property '%s' is missing", key)
		}
	}
	if err := p.checkValues(); err != nil {
		return nil, err
	}
	if err := p.addResources(arrayField(template, "resources"), nil); err != nil {
		return nil, err
	}
	for _, r := range p.Resources {
		if err := p.connect(r); err != nil {
			return nil, fmt.Errorf("the template resource '%s' is not valid: %w", r.Name, err)
		}
	}
	if _, err := p.Outputs(nil); err != nil {
		return nil, err
	}
	return p, p.checkCycles()
}

// checkValues evaluates every parameter and variable, used or not.
func (p *Plan) checkValues() error {
	names := slices.Concat(slices.Sorted(maps.Keys(p.given)), slices.Sorted(maps.Keys(objectField(p.template, "parameters"))))
	for _, name := range names {
		if _, err := p.named("parameter", name, p.parameter); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(objectField(p.template, "variables"))) {
		if name == "copy" {
			continue
		}
		if _, err := p.named("variable", name, p.variable); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) addResources(definitions []any, parent *Resource) error {
	for i, definition := range definitions {
		if err := p.addLoop(definition, parent); err != nil {
			return fmt.Errorf("the template resource at index %d is not valid: %w", i, err)
		}
	}
	return nil
}

func (p *Plan) addLoop(value any, parent *Resource) error {
	definition, _ := value.(object)
	f, loop := &frame{plan: p}, objectField(definition, "copy")
	if parent != nil {
		f = parent.frame
	}
	if loop == nil {
		_, err := p.add(definition, f, parent)
		return err
	}
	count, err := f.count(loop)
	if err != nil {
		return err
	}
	name := strings.ToLower(textField(loop, "name"))
	p.names[name] = slices.Clip(p.names[name])
	for i := range count {
		r, err := p.add(definition, f.inLoop(i, "", name), parent)
		if err != nil {
			return err
		}
		p.names[name] = append(p.names[name], r)
	}
	return nil
}

func (p *Plan) add(definition object, f *frame, parent *Resource) (*Resource, error) {
	head, err := f.object(object{
		"type": field(definition, "type"), "name": field(definition, "name"), "apiVersion": field(definition, "apiVersion"),
		"condition": field(definition, "condition"), "scope": field(definition, "scope"),
	})
	if err != nil {
		return nil, err
	}
	r := &Resource{Type: textField(head, "type"), Name: textField(head, "name"), definition: definition, frame: f, skipped: head["condition"] == false}
	if r.Type == "" || slices.Contains(strings.Split(r.Name, "/"), "") || textField(head, "apiVersion") == "" {
		return nil, errors.New("type, name and apiVersion are required")
	}
	if parent != nil && !strings.Contains(r.Type, ".") {
		r.Type, r.Name = parent.Type+"/"+r.Type, parent.Name+"/"+r.Name
	}
	relative, err := interleave(r.Type, strings.Split(r.Name, "/"))
	if err != nil {
		return nil, err
	}
	r.ID = p.scope.qualify(relative)
	if scope := textField(head, "scope"); scope != "" {
		r.ID = p.scope.qualify(scope) + "/providers/" + relative
	}
	if !r.skipped {
		if slices.ContainsFunc(p.match(r.ID), func(other *Resource) bool { return !other.skipped }) {
			return nil, fmt.Errorf("the resource '%s' is defined multiple times", relative)
		}
		if p.Resources = append(p.Resources, r); len(p.Resources) > maxResources {
			return nil, fmt.Errorf("the number of template resources exceeds the limit of %d", maxResources)
		}
	}
	for _, name := range []string{r.ID, relative, r.Name} {
		p.names[strings.ToLower(name)] = append(p.match(name), r)
	}
	return r, p.addResources(arrayField(definition, "resources"), r)
}

func (p *Plan) match(name string) []*Resource { return p.names[strings.ToLower(name)] }

// connect finds a resource's dependencies.
func (p *Plan) connect(r *Resource) error {
	names, err := r.frame.value(arrayField(r.definition, "dependsOn"))
	if err != nil {
		return fmt.Errorf("dependsOn: %w", err)
	}
	var uses []*Resource
	for _, name := range names.([]any) {
		found, defined := p.names[strings.ToLower(stringOf(name))]
		if !defined {
			return fmt.Errorf("the resource '%s' is not defined in the template", stringOf(name))
		}
		uses = append(uses, found...)
	}
	if r.Preview, err = r.body(nil, &uses); err != nil {
		return err
	}
	for _, used := range uses {
		if !used.skipped && !slices.Contains(r.DependsOn, used) {
			r.DependsOn = append(r.DependsOn, used)
		}
	}
	return nil
}

func (p *Plan) checkCycles() error {
	finished := map[*Resource]bool{}
	var visit func(*Resource) error
	visit = func(r *Resource) error {
		if done, seen := finished[r]; done {
			return nil
		} else if seen {
			return fmt.Errorf("circular dependency detected on resource '%s'", r.ID)
		}
		finished[r] = false
		for _, needed := range r.DependsOn {
			if err := visit(needed); err != nil {
				return err
			}
		}
		finished[r] = true
		return nil
	}
	for _, r := range p.Resources {
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

// Body is what the deployment PUTs, once the resource's dependencies exist.
func (r *Resource) Body(read Reader) (map[string]any, error) { return r.body(read, new([]*Resource)) }

func (r *Resource) body(read Reader, uses *[]*Resource) (object, error) {
	body := maps.Clone(r.definition)
	maps.DeleteFunc(body, func(key string, _ any) bool {
		return slices.Contains([]string{"type", "name", "apiversion", "condition", "scope", "copy", "dependson", "resources", "comments"}, strings.ToLower(key))
	})
	f := *r.frame
	f.read, f.uses = read, uses
	return f.object(body)
}

// Outputs evaluates the template's outputs.
func (p *Plan) Outputs(read Reader) (map[string]any, error) {
	outputs, err := (&frame{plan: p, read: read, uses: new([]*Resource)}).object(objectField(p.template, "outputs"))
	if err != nil {
		return nil, fmt.Errorf("the template output is not valid: %w", err)
	}
	return outputs, nil
}

// Parameters describes the parameters as a deployment's record does: a secure one has no value.
func (p *Plan) Parameters() map[string]any {
	out := object{}
	for name, definition := range objectField(p.template, "parameters") {
		kind := textField(definition, "type")
		described := object{"type": kind}
		if !strings.HasPrefix(strings.ToLower(kind), "secure") {
			described["value"] = p.values["parameter "+strings.ToLower(name)]
		}
		out[name] = described
	}
	return out
}

func (s Scope) groupID() string {
	return "/subscriptions/" + s.Subscription + "/resourceGroups/" + s.Group
}

// qualify turns "Microsoft.X/things/name" into an ID in the deployment's group.
func (s Scope) qualify(name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return s.groupID() + "/providers/" + name
}

// resourceID is the function resourceId([subscription], [group], type, names...).
func (s Scope) resourceID(args []string) (string, error) {
	at := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, "/") })
	switch at {
	case 0:
	case 1:
		s.Group = args[0]
	case 2:
		s.Subscription, s.Group = args[0], args[1]
	default:
		return "", errors.New("the function 'resourceId' expects a fully qualified resource type")
	}
	relative, err := interleave(args[at], args[at+1:])
	return s.qualify(relative), err
}

// interleave turns the type Microsoft.X/a/b and the names 1 and 2 into Microsoft.X/a/1/b/2.
func interleave(kind string, names []string) (string, error) {
	types := strings.Split(strings.Trim(kind, "/"), "/")
	if len(types) != len(names)+1 {
		return "", fmt.Errorf("the type '%s' and the name '%s' have incorrect segment lengths", kind, strings.Join(names, "/"))
	}
	path := types[0]
	for i, name := range names {
		path += "/" + types[i+1] + "/" + name
	}
	return path, nil
}
