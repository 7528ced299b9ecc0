package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azscaler/azscaler/cloudprovider"
	"github.com/azscaler/azscaler/internal/azuresim"
)

func (w *world) groupIDs() string {
	var ids []string
	for _, g := range w.NodeGroups() {
		ids = append(ids, fmt.Sprintf("%s:%d:%d", g.ID(), g.MinSize(), g.MaxSize()))
	}
	return strings.Join(ids, " ")
}

func TestDiscoveryFollowsTheTags(t *testing.T) {
	s := setup{Scenario: azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{
		{Name: "tagged", Capacity: 1, Tags: map[string]string{"scale": "true", "max": "7"}},
		{Name: "MySet", Tags: map[string]string{"scale": "true", "max": "7"}},
		{Name: "near", Tags: map[string]string{"scale": "enabled"}},
	}}}
	s.Nodes, s.AutoDiscovery = []string{"1:2:myset"}, []string{"label:scale=true,min=0,max=3"}
	simulate(t, s, func(w *world) {
		tagged := w.group("tagged")
		equal(w, "the groups", w.groupIDs(), "myset:1:2 tagged:0:7")
		w.run(5 * time.Minute)
		equal(w, "messages about the near miss", w.logged("near", `\"enabled\"`), 1)

		w.check(w.sim.SetTags("near", map[string]string{"scale": "true"}))
		w.check(w.sim.SetTags("tagged", map[string]string{"scale": "false"}))
		w.within(time.Minute, "the groups follow", func() bool { return w.groupIDs() == "myset:1:2 near:0:3" })
		vm := w.machines("tagged")[0]
		equal(w, "the group of a dropped set's node", w.NodeGroupForNode(nodeOf(vm)), nil)
		w.wantError(w.tryRemove(tagged, vm), cloudprovider.ErrRefused)

		w.run(10 * time.Minute)
		w.check(w.sim.SetTags("tagged", map[string]string{"scale": "true", "max": "9"}))
		w.within(time.Minute, "it returns", func() bool { return w.groupIDs() == "myset:1:2 near:0:3 tagged:0:9" })
		equal(w, "its node's group", w.NodeGroupForNode(nodeOf(vm)).ID(), "tagged")
	})
}

func TestAMissingSetStopsNoOther(t *testing.T) {
	s := sets(azuresim.ScaleSet{Name: "a"}, azuresim.ScaleSet{Name: "b", Capacity: 1})
	s.Nodes = append(s.Nodes, "0:5:typo")
	simulate(t, s, func(w *world) {
		w.grow("a", 1)
		w.settles("a", 1)
		w.check(w.sim.DeleteScaleSet("b"))
		w.within(time.Minute, "b is left out", func() bool { return w.groupIDs() == "a:0:1000" })
		// The autoscaler may still ask about it, and an error would abort its loop.
		b, err := w.NodeGroup("b")
		w.check(err)
		equal(w, "its target", b.TargetSize(), 0)
		w.grow("a", 1)
		w.settles("a", 2)
		equal(w, "messages naming typo", w.logged("scale set typo"), 1)
		equal(w, "messages naming b", w.logged("scale set b:"), 1)

		w.check(w.sim.AddScaleSet(azuresim.ScaleSet{Name: "typo"}))
		w.check(w.sim.AddScaleSet(azuresim.ScaleSet{Name: "b", Capacity: 2}))
		w.grow("typo", 1)
		w.settles("typo", 1)
		w.settles("b", 2)
	})
}

func TestSetsOfOneNameInSeveralScopes(t *testing.T) {
	const other, path = "99999999-0000-0000-0000-000000000000", "/providers/Microsoft.Compute/virtualMachineScaleSets/workers"
	near, far := "/subscriptions/"+azuresim.Subscription+"/resourceGroups/rg-b", "/subscriptions/"+other+"/resourceGroups/rg"
	tags := map[string]string{"scale": "true"}
	s := setup{Scenario: azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{
		{Name: "workers", Capacity: 2},
		{Name: "workers", Capacity: 2, ResourceGroup: "rg-b", Tags: tags},
		{Name: "workers", Capacity: 2, Subscription: other},
	}}}
	s.Nodes, s.AutoDiscovery, s.DiscoveryScopes = []string{"0:5:" + home + path, "0:5:" + far + path}, []string{"label:scale=true,min=0,max=5"}, []string{near}
	simulate(t, s, func(w *world) {
		capacities := func() string {
			return fmt.Sprint(w.sim.Capacity(home+path), w.sim.Capacity(near+path), w.sim.Capacity(far+path))
		}
		vms := w.sim.Machines()
		victim := vms[slices.IndexFunc(vms, func(m azuresim.Machine) bool { return strings.HasPrefix(m.ID, far) })]
		w.wantError(w.tryRemove(w.group("workers"), victim), cloudprovider.ErrRefused)
		w.grow(near+path, 1)
		w.remove(far+path, victim)
		w.within(2*time.Minute, "only the addressed sets change", func() bool { return capacities() == "2 3 1" })

		w.fault(azuresim.Fault{Path: other, Status: 403})
		w.restart()
		w.grow("workers", 1)
		w.within(time.Minute, "the others work on", func() bool { return capacities() == "3 3 1" })
	})
}

func TestANewLeaderIsToldWhichNodesAreManaged(t *testing.T) {
	simulate(t, workers(1), func(w *world) {
		w.check(w.Load(w.t.Context()))
		w.check(w.sim.Resize("workers", 2))
		time.Sleep(time.Hour)
		if w.NodeGroupForNode(nodeOf(w.machines("workers")[1])) == nil {
			w.t.Error("a node that came while the server stood by has no group before the first Refresh")
		}
	})
}

func TestFlexibleAndUniformSideBySide(t *testing.T) {
	bothWays(t, sets(azuresim.ScaleSet{Name: "uniform", Capacity: 3}, azuresim.ScaleSet{Name: "flexible", Capacity: 3, Flexible: true}), func(w *world) {
		for _, id := range []string{"uniform", "flexible"} {
			w.grow(id, 2)
			w.settles(id, 5)
			w.remove(id, w.machines(id)[1])
			w.settles(id, 4)
		}
		equal(w, "VMs destroyed", len(w.sim.Destroyed()), 2)
	})
}
