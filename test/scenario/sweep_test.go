package scenario

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azscaler/azscaler/cloudprovider/azure"
	"github.com/azscaler/azscaler/internal/azuresim"
)

const (
	routeTable = home + "/providers/Microsoft.Network/routeTables/pods"
	disks      = home + "/providers/Microsoft.Compute/disks/"
)

// sharedGroup has two clusters whose pools have the same names. The first is ours.
func sharedGroup(random *rand.Rand) setup {
	pools := []azuresim.Pool{
		{Name: "workers", Count: 4, PublicIP: true}, {Name: "vhd", Count: 3, VHD: true}, {Name: "win", Count: 2, Windows: true},
	}
	s := setup{config: map[string]any{"routeTableName": "pods"}}
	s.Clusters = []azuresim.Cluster{{Pools: pools}, {Deployment: "second", Suffix: "87654321", Pools: pools}}
	s.Nodes, s.Resources = []string{"0:9:workers", "0:9:vhd", "0:9:win"}, []azuresim.Resource{{ID: routeTable}}
	s.PageSize, s.Switches = 3+random.IntN(20), switchesFrom(func() bool { return random.IntN(2) == 0 })
	return s
}

func osDisk(name string, tags map[string]string) azuresim.Resource {
	return azuresim.Resource{ID: disks + name, Tags: tags, Properties: map[string]any{"osType": "Linux"}}
}

// leak removes VMs and nothing else, adds look-alikes, and returns what a sweep is to delete.
func (w *world) leak(random *rand.Rand) (ours []string) {
	for _, m := range w.sim.Machines() {
		route := azuresim.Resource{ID: routeTable + "/routes/" + m.HostName, Properties: map[string]any{"nextHopType": "VirtualAppliance", "nextHopIpAddress": m.PrivateIP}}
		w.check(w.sim.AddResource(route))
		if m.Group == "master" || random.IntN(2) == 0 {
			continue
		}
		w.check(w.sim.DeleteResource(m.ID))
		prefix, index := m.Name[:len(m.Name)-1], m.Name[len(m.Name)-1:]
		for _, id := range w.sim.ResourceIDs() {
			if strings.Contains(m.Name, "1234") && (strings.Contains(id, "/"+m.Name) || strings.HasSuffix(id, prefix+"nic-"+index) || strings.HasSuffix(id, prefix+"pip-"+index)) {
				ours = append(ours, id)
			}
		}
	}
	const prefix = "k8s-workers-12345678-"
	for _, r := range []azuresim.Resource{
		strayNIC("stranger-nic", nil), strayNIC("x"+prefix+"nic-70", nil), strayNIC(prefix+"nic-71-backup", nil),
		strayNIC(prefix+"nic-72", map[string]string{"azscaler-cluster": "second", "azscaler-pool": "workers"}),
		osDisk("golden-image", nil), osDisk(prefix+"73-osdisk", map[string]string{"kubernetes.io-created-for-pv-name": "data"}),
		osDisk(prefix+"74-osdisk", map[string]string{"resourceNameSuffix": "87654321"}),
		{ID: disks + prefix + "75-datadisk0"}, {ID: disks + "pvc-1", Tags: map[string]string{"azscaler-cluster": "azuredeploy"}},
		{ID: routeTable + "/routes/to-firewall", Properties: map[string]any{"nextHopType": "VirtualAppliance"}},
	} {
		if random.IntN(3) > 0 {
			w.check(w.sim.AddResource(r))
		}
	}
	tagged := strayNIC("any-name", map[string]string{"azscaler-cluster": "azuredeploy", "azscaler-pool": "retired"})
	w.check(w.sim.AddResource(tagged))
	time.Sleep(time.Hour)
	return append(ours, tagged.ID)
}

func TestSweepRemovesEveryLeakOfOursAndNothingElse(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 2))
			simulate(t, sharedGroup(random), func(w *world) {
				ours := w.leak(random)
				before := w.sim.ResourceIDs()
				w.command("yes\n", "sweep", "--include-name-only").want(w, 0, "Nothing was deleted")
				w.command("no\n", "sweep", "--include-name-only", "--delete").want(w, 1, "any-name")
				equal(w, "writes without consent", len(w.writes()), 0)

				w.command("", "sweep", "--delete", "--yes").want(w, 0, "deleted nic rg/any-name")
				for _, id := range without(before, w.sim.ResourceIDs()) {
					// Only disks can have inherited the cluster's tags.
					equal(w, id+" went on more than its name", strings.HasSuffix(id, "any-name") || strings.Contains(id, "/disks/"), true)
				}
				w.command("", "sweep", "--delete", "--yes", "--include-name-only").want(w, 0)
				w.holds(without(before, ours))
				w.command("", "sweep").want(w, 0, "Nothing is left behind")
				w.command("", "sweep", "--nodes=0:1:typo").want(w, 1, "typo")
			})
		})
	}
}

func TestAFailedListingSweepsNothing(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"networkInterfaces", "publicIPAddresses", "disks", "virtualMachines", "deployments/?", "resources", "storageAccounts", "pods", "osdisk", "exportTemplate"} {
		t.Run(path, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			simulate(t, sharedGroup(random), func(w *world) {
				w.leak(random)
				leftovers, err := w.Leftovers(w.t.Context())
				w.check(err)
				w.restart()
				w.fault(azuresim.Fault{Path: "/" + path + "$", Status: 403})
				equal(w, "the sweep fails", w.Sweep(w.t.Context(), leftovers, nil) != nil, true)
				equal(w, "writes", len(w.writes()), 0)
			})
		})
	}
}

func TestSweepLooksAgainAndSparesACreation(t *testing.T) {
	s := standardPool(azuresim.Pool{})
	s.Resources = []azuresim.Resource{strayNIC("k8s-workers-12345678-nic-7", nil), strayNIC("k8s-workers-12345678-nic-8", nil)}
	s.Timing.Create = azuresim.Duration(5 * time.Minute)
	simulate(t, s, func(w *world) {
		leftovers, err := w.Leftovers(w.t.Context())
		w.check(err)
		equal(w, "leftovers", len(leftovers), 2)
		sweep := func() (results []string) {
			w.check(w.Sweep(w.t.Context(), leftovers, func(o azure.Outcome) { results = append(results, o.Result) }))
			return results
		}
		w.grow("workers", 1)
		w.run(scanInterval)
		equal(w, "during a deployment", fmt.Sprint(sweep()), "[kept kept]")
		w.settles("workers", 1)
		w.check(w.sim.SetTags(leftovers[0].ID, map[string]string{"azscaler-cluster": "another"}))
		equal(w, "after one changed hands", fmt.Sprint(sweep()), "[kept deleted]")

		w.command("", "sweep", "--delete", "--yes").want(w, 0, "deleted deployment rg/cluster-autoscaler-")
		equal(w, "the original was touched", slices.ContainsFunc(w.writes(), func(c azuresim.Call) bool { return strings.HasSuffix(c.Path, "/azuredeploy") }), false)
	})
}

func TestSweepFindsWhatAFlexibleSetLeftAndServeDoesNot(t *testing.T) {
	simulate(t, sets(azuresim.ScaleSet{Name: "workers", Flexible: true, DetachOnDelete: true}), func(w *world) {
		before := w.sim.ResourceIDs()
		w.grow("workers", 2)
		w.settles("workers", 2)
		w.check(w.sim.Resize("workers", 0))
		w.run(time.Hour)
		equal(w, "unmarked parts after an hour of serving", len(without(w.sim.ResourceIDs(), before)), 4)
		const lock = home + "/providers/Microsoft.Authorization/locks/keep"
		w.check(w.sim.AddResource(azuresim.Resource{ID: lock, Properties: map[string]any{"level": "CanNotDelete"}}))
		w.command("", "sweep", "--include-name-only").want(w, 0, "CanNotDelete lock keep", "removes 0 of 4")
		w.check(w.sim.DeleteResource(lock))
		w.command("", "sweep", "--delete", "--yes", "--include-name-only").want(w, 0)
		w.holds(before)
	})
}
