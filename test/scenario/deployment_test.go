package scenario

import (
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azscaler/azscaler/internal/azuresim"
)

func (w *world) names(group string) string {
	var names []string
	for _, m := range w.machines(group) {
		names = append(names, m.Name[strings.LastIndex(m.Name, "-")+1:])
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestOverlappingIncreasesNeverReuseAnIndex(t *testing.T) {
	s := standardPool(azuresim.Pool{Count: 5})
	s.Nodes, s.VMs = append(s.Nodes, "0:5:other"), []azuresim.VM{{Name: "debug1", Tags: map[string]string{"poolName": "workers"}}}
	bothWays(t, s, func(w *world) {
		w.remove("workers", slices.DeleteFunc(w.machines("workers"), func(m azuresim.Machine) bool {
			return !strings.HasSuffix(m.Name, "-2") && !strings.HasSuffix(m.Name, "-3")
		})...)
		w.settles("workers", 4)
		w.grow("workers", 2)
		time.Sleep(time.Second)
		w.grow("workers", 1)
		time.Sleep(time.Second)
		w.restart()
		w.grow("workers", 1)
		w.grow("other", 1)
		w.settles("workers", 8)
		w.settles("other", 2)
		equal(w, "the indexes", w.names("workers"), "0 1 4 5 6 7 8 debug1")
		for _, c := range w.calls("PutDeployment") {
			equal(w, "a deployment holds the load balancer", strings.Contains(c.Body, `"type":"Microsoft.Network/loadBalancers"`), false)
		}
	})
}

func TestOldDeploymentsArePrunedButNeverTheOriginal(t *testing.T) {
	s := standardPool(azuresim.Pool{})
	s.Clusters[0].Deployment, s.config = "cluster-autoscaler-1", map[string]any{"maxDeploymentsCount": 2}
	simulate(t, s, func(w *world) {
		for n := 1; n <= 5; n++ {
			w.grow("workers", 1)
			w.settles("workers", n)
		}
		w.run(2 * time.Minute)
		var want, got []string
		for _, c := range w.calls("PutDeployment")[:3] {
			want = append(want, path.Base(c.Path))
		}
		for _, c := range w.calls("DeleteDeployment") {
			got = append(got, path.Base(c.Path))
		}
		slices.Sort(got)
		equal(w, "the deleted deployments", strings.Join(got, " "), strings.Join(want, " "))
	})
}

func TestTwoClustersShareAPoolName(t *testing.T) {
	s := standardPool(azuresim.Pool{Count: 1})
	s.Clusters = append(s.Clusters, azuresim.Cluster{Deployment: "second", Suffix: "87654321", Pools: []azuresim.Pool{{Name: "workers", Count: 2}}})
	simulate(t, s, func(w *world) {
		g := w.group("workers")
		equal(w, "the target", g.TargetSize(), 1)
		equal(w, "deleting the other cluster's VM is refused", w.tryRemove(g, w.machines("workers")[2]) != nil, true)
	})
}

func TestALeftoverDiskDoesNotBlockGrowth(t *testing.T) {
	s := standardPool(azuresim.Pool{DataDisks: 1})
	s.Resources = []azuresim.Resource{{ID: disks + "k8s-workers-12345678-0-datadisk0"}}
	simulate(t, s, func(w *world) {
		w.grow("workers", 1)
		w.settles("workers", 1)
	})
	// No listing shows a blob, so it costs one attempt.
	simulate(t, standardPool(azuresim.Pool{VHD: true, Count: 1}), func(w *world) {
		w.check(w.sim.DeleteResource(w.machines("workers")[0].ID))
		w.check(w.sim.DeleteResource(home + "/providers/Microsoft.Network/networkInterfaces/k8s-workers-12345678-nic-0"))
		g := w.group("workers")
		w.grow("workers", 1)
		w.run(3 * time.Minute)
		w.check(w.removeInstances(g, failures(g)))
		w.run(30 * time.Minute)
		w.grow("workers", 1)
		w.settles("workers", 1)
	})
}

func TestAVMWaitsForTheTemplateThatSaysWhatItOwns(t *testing.T) {
	s := standardPool(azuresim.Pool{Count: 1, DataDisks: 1})
	s.Faults = []azuresim.Fault{{Path: "/exportTemplate$", Status: 403}}
	simulate(t, s, func(w *world) {
		want := slices.DeleteFunc(w.sim.ResourceIDs(), func(id string) bool { return strings.Contains(id, "k8s-workers-") })
		w.remove("workers", w.machines("workers")...)
		w.run(time.Minute)
		equal(w, "writes", len(w.writes()), 0)
		w.sim.ClearFaults()
		w.remove("workers", w.machines("workers")...)
		w.holdsAgain(want)
	})
}
