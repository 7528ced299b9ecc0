package scaleset

import (
	"context"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"

	"github.com/azscaler/azscaler/internal/arm"
	"github.com/azscaler/azscaler/internal/machine"
)

// flexibleInstances joins up to three lists, because no one list of a Flexible
// set is promised to have the power states, the models and the protection.
func (s *Set) flexibleInstances(ctx context.Context) ([]machine.Machine, error) {
	machines, err := s.listVMs(ctx, new(armcompute.ExpandTypeForListVMsInstanceView))
	if err != nil || len(machines) == 0 {
		return nil, err
	}
	if slices.ContainsFunc(machines, func(m machine.Machine) bool { return m.Size == "" }) {
		views := map[string]machine.Machine{}
		for _, m := range machines {
			views[m.ID.Key()] = m
		}
		if machines, err = s.listVMs(ctx, nil); err != nil {
			return nil, err
		}
		for i, m := range machines {
			view := views[m.ID.Key()]
			machines[i].Power, machines[i].Failure = view.Power, view.Failure
		}
	}
	protected := map[string]bool{}
	for vm, err := range s.eachInstance(ctx, nil) {
		if err != nil {
			return nil, err
		}
		protected[strings.ToLower(arm.Value(vm.Name))] = machine.Protected(vm)
	}
	for i, m := range machines {
		machines[i].Protected = protected[strings.ToLower(m.Name)]
	}
	return machines, nil
}

func (s *Set) listVMs(ctx context.Context, expand *armcompute.ExpandTypeForListVMs) (machines []machine.Machine, err error) {
	options := &armcompute.VirtualMachinesClientListOptions{Expand: expand, Filter: new("'virtualMachineScaleSet/id' eq '" + s.id.String() + "'")}
	for vm, err := range machine.EachVM(ctx, s.azure, s.id.ResourceGroup, options) {
		if err != nil {
			return nil, err
		}
		if m, ok := machine.FromVM(vm); ok {
			machines = append(machines, m)
		}
	}
	return machines, nil
}
