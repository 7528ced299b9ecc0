package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/internal/ops/status"
)

const (
	threeZones = "sizes: [" + d2 + ", Standard_D2s_v3, " + d4 + "], zones: [1, 2, 3]"
	drifting   = ", disruption: {drift: true, repairAfter: 10m}"
	revised    = ", revision: next"
)

// onePerZone is three VMs of a size.
func onePerZone(size, priority string) map[string]int {
	return map[string]int{inPool(size, 1, priority): 1, inPool(size, 2, priority): 1, inPool(size, 3, priority): 1}
}

// workingPool is working for a v2 pool, which starts with that many VMs in each group.
func workingPool(t *testing.T, s setup, vms map[string]int, test func(c *workCluster, old []azuresim.Machine)) {
	t.Helper()
	t.Parallel()
	simulate(t, s, func(w *world) {
		total := 0
		for _, id := range slices.Sorted(maps.Keys(vms)) {
			w.grow(id, vms[id])
			total += vms[id]
		}
		w.awaitPool(total)
		c, old := w.withWork(10*time.Millisecond), w.sim.Machines()
		defer func() {
			if w.t.Failed() {
				w.t.Logf("%.4000s", c.told())
			}
		}()
		c.deploy("web", nil, old...)
		c.locked(func() { c.allowed["web"] = 1 })
		c.pass(time.Minute)
		test(c, old)
	})
}

// declare changes the pool file, and returns at once.
func (c *workCluster) declare(minSize, maxSize int, keys string) {
	c.t.Helper()
	c.writePools(poolV2(minSize, maxSize, keys).poolFile())
}

func (c *workCluster) writePools(text string) {
	c.t.Helper()
	c.check(os.WriteFile(c.options.PoolsFile, []byte(text), 0o600))
}

func (c *workCluster) rollout() status.Rollout {
	c.t.Helper()
	var report status.Report
	c.check(json.Unmarshal(c.status(), &report))
	return report.Rollouts[slices.IndexFunc(report.Rollouts, func(r status.Rollout) bool { return r.Pool == "workers" })]
}

func (c *workCluster) wantRollout(state, waitsFor string) {
	c.t.Helper()
	if r := c.rollout(); string(r.State) != state || !strings.Contains(r.WaitsFor, waitsFor) {
		c.t.Errorf("the roll-out is %s and waits for %q, want %s and %q", r.State, r.WaitsFor, state, waitsFor)
	}
}

// fleet lists the size, zone and priority of each VM.
func (c *workCluster) fleet() string {
	var all []string
	for _, m := range c.sim.Machines() {
		all = append(all, strings.TrimPrefix(m.Size, "Standard_")+"/"+m.Zone+strings.TrimSuffix("/"+m.Tags[templateTag+"label_azscaler.io_priority"], "/regular"))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestARevisionRollsAPoolAndEachPodMovesOnce(t *testing.T) {
	vms := map[string]int{inPool(d2, 1, "regular"): 3, inPool(d2, 2, "regular"): 3, inPool(d4, 3, "regular"): 2}
	workingPool(t, poolV2(8, 9, threeZones+drifting), vms, func(c *workCluster, old []azuresim.Machine) {
		c.deploy("db", c.withDisk, old...)
		before := c.fleet()
		equal(c.world, "the watches with nothing to replace", fmt.Sprint(c.watched()), "[nodes]")
		c.wantRollout("complete", "")

		c.declare(8, 9, threeZones+drifting+revised)
		c.until(time.Hour, "three are replaced", func() bool { return c.remaining(old...) == 5 && c.count(inPhase("Adding")) == 1 })
		r := c.rollout()
		equal(c.world, "replaced, outdated, and shunned by pods", [3]int{r.Replaced, r.Outdated, c.count(shunned)}, [3]int{3, 5, 5})
		c.replaced(8, time.Hour, old...)
		equal(c.world, "the fleet", c.fleet(), before)
		equal(c.world, "evictions, and marked Nodes", [3]int{len(c.evicted("web")), len(c.evicted("db")), c.count(marked)}, [3]int{8, 8, 0})
		c.idleFor(11 * time.Minute)
		c.wantRollout("complete", "")
		equal(c.world, "the watches afterwards", fmt.Sprint(c.watched()), "[nodes]")
	})
}

func TestARevisionThatThePoolDoesNotFollowIsNoFinishedRollout(t *testing.T) {
	const sizes = "sizes: [" + d2 + "]"
	workingPool(t, poolV2(0, 9, sizes), map[string]int{inPool(d2, 0, "regular"): 1}, func(c *workCluster, old []azuresim.Machine) {
		c.declare(0, 9, sizes+revised)
		c.idleFor(10 * time.Minute)
		equal(c.world, "old VMs", c.remaining(old...), 1)
		c.wantRollout("stopped", "set disruption.drift")
	})
}

func TestWhatDriftCovers(t *testing.T) {
	const sizes, byTag = "sizes: [" + d2 + "]", `, tags: {azscaler-replace-drifted: "true"}`
	for name, c := range map[string]struct {
		before, after string
		drifts        bool
	}{
		"a revision":                     {sizes, sizes + revised + drifting, true},
		"narrower requirements":          {sizes, "requirements: {cpu: {min: 4, max: 8}}" + drifting, true},
		"but not under the tag":          {sizes, "requirements: {cpu: {min: 4, max: 8}}" + byTag, false},
		"requirements that it meets":     {sizes, "requirements: {cpu: {max: 8}}" + drifting, false},
		"a setting of the VM":            {sizes, sizes + ", bootDiagnostics: false" + drifting, true},
		"a data disk":                    {sizes, sizes + ", dataDisks: [{sizeGiB: 16}]" + drifting, true},
		"a setting of the NIC":           {sizes, sizes + ", publicIP: true" + drifting, true},
		"defaults that are spelt out":    {sizes, sizes + ", bootDiagnostics: true, ipForwarding: true" + drifting, false},
		"a start-up taint":               {sizes, sizes + ", startupTaints: ['cni=no:NoExecute']" + drifting, false},
		"one that moves under its key":   {sizes + ", taints: ['cni=no:NoSchedule']", sizes + ", startupTaints: ['cni=no:NoSchedule']" + drifting, false},
		"one by the autoscaler's prefix": {sizes, sizes + ", taints: ['startup-taint.cluster-autoscaler.kubernetes.io/cni:NoSchedule']" + drifting, false},
	} {
		t.Run(name, func(t *testing.T) {
			after, drifts := c.after, c.drifts
			workingPool(t, poolV2(0, 9, c.before), map[string]int{inPool(d2, 0, "regular"): 1}, func(c *workCluster, old []azuresim.Machine) {
				c.declare(0, 9, after)
				c.idleFor(10 * time.Minute)
				equal(c.world, "it was replaced, and VMs are left", [2]any{c.remaining(old...) == 0, len(c.sim.Machines())}, [2]any{drifts, 1})
				c.wantRollout("complete", "")
			})
		})
	}
}

func TestANewTaintRollsOutOnceThePodsTolerateIt(t *testing.T) {
	workingPool(t, poolV2(0, 9, threeZones+drifting), onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
		c.declare(0, 9, threeZones+drifting+", taints: ['lane=render:NoSchedule']")
		c.idleFor(30 * time.Minute)
		c.untouched(old)
		c.wantRollout("stopped", "has nowhere to go: it does not tolerate the taint lane")
		c.editPods(func(pod *corev1.Pod) { pod.Spec.Tolerations = []corev1.Toleration{{Key: "lane", Operator: "Exists"}} })
		c.replaced(3, 15*time.Minute, old...)
	})
}

func TestAMistypedLabelBuysAndEvictsNothing(t *testing.T) {
	keys := func(tier string) string { return threeZones + drifting + ", labels: {tier: " + tier + "}" }
	workingPool(t, poolV2(0, 9, keys("web")), onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
		c.editPods(func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"tier": "web"} })
		c.declare(0, 9, keys("wbe"))
		c.idleFor(time.Hour)
		c.untouched(old)
		equal(c.world, "the most VMs, and evictions", [2]int{c.mostVMs, len(c.evicted("web"))}, [2]int{3, 0})
		wantStatus(c.t, c.status(), "NoPlaceForPod", "has nowhere to go: its node selector")
		nodes := map[string]string{}
		c.editPods(func(pod *corev1.Pod) { nodes[pod.Name] = pod.Spec.NodeName })
		c.ask("status", nodes["web-first-0"]).want(c.world, 0, "pod default/web-first-0 has nowhere to go: its node selector")
	})
}

func TestAStartupTaintHoldsTheDrainAndIsInNoTemplate(t *testing.T) {
	const keys = "sizes: [" + d2 + "], startupTaints: ['node.cilium.io/agent-not-ready=true:NoExecute']"
	workingPool(t, poolV2(0, 9, keys), map[string]int{inPool(d2, 0, "regular"): 1}, func(c *workCluster, old []azuresim.Machine) {
		equal(c.world, "the template's taints", len(c.templateOf(inPool(d2, 0, "regular")).Spec.Taints), 0)
		c.locked(func() {
			c.onJoin = func(n *corev1.Node) {
				n.Spec.Taints = []corev1.Taint{{Key: "node.cilium.io/agent-not-ready", Effect: "NoExecute"}}
			}
		})
		c.request(old[0])
		c.pass(10 * time.Minute)
		equal(c.world, "cordoned Nodes", c.count(cordoned), 0)
		c.edit(c.newSince(old)[0], func(n *corev1.Node) { n.Spec.Taints = nil })
		c.replaced(1, 3*time.Minute, old...)
	})
}

func TestARollOutGoesAroundAShortage(t *testing.T) {
	for name, c := range map[string]struct {
		keys, priority string
		short          func(*azuresim.Sim)
		want           string
	}{
		"of its size": {"", "regular", func(s *azuresim.Sim) { s.SetStockOuts(azuresim.StockOut{Size: d2}) }, "D2s_v3/1 D2s_v3/2 D2s_v3/3"},
		"of quota":    {"", "regular", func(s *azuresim.Sim) { s.SetQuota("standardDSv5Family", 0) }, "D2s_v3/1 D2s_v3/2 D2s_v3/3"},
		"of Spot":     {", spot: {fallback: true}", "spot", func(s *azuresim.Sim) { s.SetStockOuts(azuresim.StockOut{Spot: true}) }, "D2s_v5/1 D2s_v5/2 D2s_v5/3"},
	} {
		t.Run(name, func(t *testing.T) {
			s, keys, short, want := poolV2(0, 9, threeZones+c.keys), c.keys, c.short, c.want
			s.Prices = listPrices
			workingPool(t, s, onePerZone(d2, c.priority), func(c *workCluster, old []azuresim.Machine) {
				c.deploy("db", c.withDisk, old...)
				short(c.sim)
				c.declare(0, 9, threeZones+keys+drifting+revised)
				c.replaced(3, 25*time.Minute, old...)
				equal(c.world, "the fleet", c.fleet(), want)
			})
		})
	}
}

func TestAShortZoneHoldsUpOnlyTheNodeThatNeedsIt(t *testing.T) {
	workingPool(t, poolV2(0, 9, threeZones), onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
		c.deploy("db", c.withDisk, old...)
		c.sim.SetStockOuts(azuresim.StockOut{Zone: "1"})
		c.declare(0, 9, threeZones+drifting+revised)
		c.until(25*time.Minute, "the others are replaced", func() bool { return c.remaining(old...) == 1 && len(c.sim.Machines()) == 3 })
		c.pass(time.Hour)
		equal(c.world, "old VMs, and evictions", [2]int{c.remaining(old...), len(c.evicted("db"))}, [2]int{1, 2})
		c.sim.SetStockOuts()
		c.replaced(3, 15*time.Minute, old...)
	})
}

func TestARollOutKeepsToItsWindow(t *testing.T) {
	// Virtual time starts at midnight UTC on a Saturday.
	const keys = threeZones + `, disruption: {drift: true, windows: [{schedule: "0 2 * * SAT", duration: 2m, timeZone: Europe/Berlin}]}`
	workingPool(t, poolV2(0, 9, keys), onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
		c.declare(0, 9, keys+revised)
		c.idleFor(30 * time.Minute)
		c.untouched(old)
		c.wantRollout("waiting", "the next window opens at 2000-01-01T01:00:00Z")
		c.idleFor(time.Hour)
		equal(c.world, "old VMs, all VMs and marked Nodes", [3]int{c.remaining(old...), len(c.sim.Machines()), c.count(marked)}, [3]int{2, 3, 0})
		for _, m := range old {
			c.request(m)
		}
		c.replaced(3, 15*time.Minute, old...)
	})
}

func TestABudgetThatOpensOnACordon(t *testing.T) {
	working(t, fleetOf(3, 4), func(c *workCluster, old []azuresim.Machine) {
		c.deploy("db", nil, old[0])
		c.locked(func() { c.allowed["db"] = 0 })
		c.request(old[0])
		c.reaches("Probing")
		c.pass(time.Minute)
		equal(c.world, "cordoned Nodes, and VMs", [2]int{c.count(cordoned), c.mostVMs}, [2]int{1, 3})
		c.locked(func() { c.allowed["db"] = 1 })
		c.replaced(3, 5*time.Minute, old[0])
	})
}

func TestADrainTimeoutPassesOverAPodThatStays(t *testing.T) {
	working(t, fleetOf(3, 4, "azscaler-drain-timeout", "1h"), func(c *workCluster, old []azuresim.Machine) {
		c.deploy("single", nil, old[0])
		c.locked(func() { c.allowed["single"], c.drainTimeout = 0, time.Hour })
		c.request(old[0])
		c.idleFor(time.Hour)
		equal(c.world, "the old VM, and evictions of the others", [2]int{c.remaining(old[0]), len(c.evicted("web"))}, [2]int{1, 1})
		c.replaced(3, 6*time.Minute, old[0])
		c.wantEvent("after the drainTimeout of 1h0m0s, with 1 pods that are left, such as default/single-first-0")
	})
}

func TestAFullReservationIsReplacedWithinItByDeletingFirst(t *testing.T) {
	const keys = "sizes: [" + d2 + "], zones: [1], capacityReservationGroup: paid, disruption: {drift: true, deleteFirst: true}"
	s := poolV2(3, 3, keys)
	s.Reservations = []azuresim.Reservation{{Group: "paid", Size: d2, Zone: "1", Places: 3}}
	workingPool(t, s, map[string]int{inPool(d2, 1, "reserved"): 3}, func(c *workCluster, old []azuresim.Machine) {
		c.declare(3, 3, keys+", labels: {tier: web}")
		c.replaced(3, 15*time.Minute, old...)
		equal(c.world, "the most VMs, and the reserved", [2]int{c.mostVMs, c.group(inPool(d2, 1, "reserved")).TargetSize()}, [2]int{3, 3})
	})
}

func TestARollOutThatDeletesFirstSurvivesTheLossOfItsSize(t *testing.T) {
	const policy = "], zones: [1], disruption: {drift: true, deleteFirst: true}"
	workingPool(t, poolV2(3, 3, "sizes: ["+d4+policy), map[string]int{inPool(d4, 1, "regular"): 3}, func(c *workCluster, old []azuresim.Machine) {
		c.declare(3, 3, "sizes: ["+d4+policy+", revision: b")
		c.reaches("Draining")
		c.sim.SetStockOuts(azuresim.StockOut{Size: d4})
		c.pass(5 * time.Minute)
		equal(c.world, "VMs while the size is short", len(c.sim.Machines()), 2)
		c.declare(3, 3, "sizes: ["+d2+policy+", revision: b")
		c.replaced(3, 15*time.Minute, old...)
	})
}

func TestABrokenImageCostsOneNodeThatIsDeletedFirst(t *testing.T) {
	s := fleetOf(5, 5, onDrift, "true", "azscaler-delete-first", "true")
	s.Nodes = []string{"0:5:workers"}
	working(t, s, func(c *workCluster, old []azuresim.Machine) {
		c.check(c.sim.SetImage("workers", "broken", false))
		c.idleFor(4 * time.Hour)
		equal(c.world, "old VMs, and all", [2]int{c.remaining(old...), len(c.sim.Machines())}, [2]int{4, 4})
		c.wantRollout("stopped", "has no Node")
		c.check(c.sim.SetImage("workers", "mended", true))
		c.replaced(4, 30*time.Minute, old...)
	})
}

func TestAPoolIsEmptiedIntoAnother(t *testing.T) {
	successor := strings.Replace(workersPool(0, 9, threeZones), "workers", "next", 1)
	workingPool(t, poolV2(0, 9, threeZones), onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
		c.editPods(requesting("900m"))
		c.declare(0, 0, threeZones+drifting)
		c.idleFor(10 * time.Minute)
		c.untouched(old)
		c.wantRollout("stopped", "has nowhere to go")
		retiring := poolV2(0, 0, threeZones+drifting)
		retiring.pools += successor
		c.writePools(retiring.poolFile())
		c.replaced(2, 15*time.Minute, old...)
		c.locked(func() { equal(c.world, "a pod waited for a node", c.longestWait > 2*time.Second, false) })
	})
}

func TestAPoolThatLeavesTheFileLeavesNoMark(t *testing.T) {
	s := poolV2(0, 9, threeZones+drifting)
	for name, text := range map[string]string{
		"removed":         "apiVersion: azscaler/v2\npools: []\n",
		"another cluster": strings.Replace(s.poolFile(), "cluster: test", "cluster: tset", 1),
	} {
		t.Run(name, func(t *testing.T) {
			workingPool(t, s, onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
				c.locked(func() { c.volumes["pv"] = old[0].HostName })
				c.request(old[0])
				c.reaches("Detaching")
				c.writePools(text)
				c.pass(3 * time.Minute)
				equal(c.world, "marked Nodes, and VMs", [2]int{c.count(marked), len(c.sim.Machines())}, [2]int{0, 4})
			})
		})
	}
}

func TestASecondEditDoesNotStopARollOut(t *testing.T) {
	tier := func(name string) string { return threeZones + drifting + ", labels: {tier: " + name + "}" }
	for second, kept := range map[string]int{"web": 3, "db": 0} {
		t.Run(second, func(t *testing.T) {
			workingPool(t, poolV2(0, 9, tier("web")), onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
				c.locked(func() { c.volumes["pv"] = old[0].HostName })
				c.declare(0, 9, tier("bd"))
				c.reaches("Adding")
				c.declare(0, 9, tier(second))
				c.pass(30 * time.Minute)
				equal(c.world, "old VMs, all VMs and marked Nodes", [3]int{c.remaining(old...), len(c.sim.Machines()), c.count(marked)}, [3]int{kept, 3, 0})
			})
		})
	}
}

func TestAScaleSetOverZonesRollsWithoutBuyingInVain(t *testing.T) {
	s := fleetOf(12, 16, onDrift, "true")
	s.ScaleSets[0].Zones = []string{"1", "2", "3"}
	working(t, s, func(c *workCluster, old []azuresim.Machine) {
		c.deploy("db", c.withDisk, old...)
		c.check(c.sim.SetImage("workers", "next", true))
		c.until(time.Hour, "all are replaced", func() bool { return c.remaining(old...) == 0 })
		c.pass(10 * time.Minute)
		equal(c.world, "at most two VMs were bought in vain", len(c.sim.Destroyed())+len(c.sim.Machines()) <= 12+12+2, true)
		equal(c.world, "marked Nodes", c.count(marked), 0)
	})
}

func TestANodeLeavesTheLoadBalancersAfterItsPodsAndBeforeItsVM(t *testing.T) {
	excluded := func(n *corev1.Node) bool { return n.Labels[corev1.LabelNodeExcludeBalancers] != "" }
	working(t, fleetOf(3, 4), func(c *workCluster, old []azuresim.Machine) {
		c.request(old[0])
		c.until(5*time.Minute, "it is excluded", func() bool { return c.count(excluded) == 1 })
		c.locked(func() { equal(c.world, "its pods", len(c.podsOn(old[0].HostName)), 0) })
		c.pass(10 * time.Second)
		equal(c.world, "running VMs", len(c.running("workers")), 4)
	})
}

func TestTheVolumesOfAnEvictedVMAreReleased(t *testing.T) {
	s := fleetOf(3, 4)
	s.ScaleSets[0].Spot, s.ScaleSets[0].EvictionPolicy, s.DeleteStaleNodes = true, "Delete", true
	outOfService := func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
	}
	working(t, s, func(c *workCluster, old []azuresim.Machine) {
		c.locked(func() { c.volumes["pv"], c.volumes["other"] = old[0].HostName, old[1].HostName })
		c.silence(old[1]) // its VM runs on, and may be writing to its disk
		c.check(c.sim.Evict(old[0].VMID))
		c.until(time.Minute, "it is out of service", func() bool { return c.count(outOfService) == 1 })
		c.locked(func() { delete(c.volumes, "pv") })
		c.until(time.Minute, "its Node is deleted", func() bool { return c.count(anyNode) == 2 })
		equal(c.world, "Nodes that are out of service", c.count(outOfService), 0)
	})
}

func TestASilentWatchOnPodsCostsNoPodItsVM(t *testing.T) {
	working(t, fleetOf(3, 4), func(c *workCluster, old []azuresim.Machine) {
		c.request(old[0])
		c.reaches("Detaching")
		c.silenceWatches("pods")
		c.deploy("late", func(p *corev1.Pod) { p.OwnerReferences = nil }, old[0])
		c.pass(5 * time.Minute)
		equal(c.world, "the old VM", c.remaining(old[0]), 1)
		wantStatus(c.t, c.status(), "pod default/late-first-0 has no controller")
	})
}

func TestARollOutAtTheMaximumGoesOnWithTheRoomOfCurrentNodes(t *testing.T) {
	for name, row := range map[string]struct {
		min, max   int
		keys, cpu  string
		wantsToEnd bool
	}{
		"at the maximum":        {max: 4, cpu: "500m", wantsToEnd: true},
		"at a limit":            {max: 9, keys: ", limits: {cpu: 8}", cpu: "500m", wantsToEnd: true},
		"not below the minimum": {min: 4, max: 4, cpu: "500m"},
		"nor without room":      {max: 4, cpu: "1500m"},
	} {
		t.Run(name, func(t *testing.T) {
			workingPool(t, poolV2(0, 9, threeZones), onePerZone(d2, "regular"), func(c *workCluster, old []azuresim.Machine) {
				c.editPods(requesting(row.cpu))
				c.declare(0, 9, threeZones+revised)
				c.pass(2 * time.Minute)
				c.submit("late", 1, requesting(row.cpu))
				c.grow(inPool(d2, 1, "regular"), 1)
				c.pass(5 * time.Minute)
				c.declare(row.min, row.max, threeZones+revised+drifting+row.keys)
				c.idleFor(time.Hour)
				equal(c.world, "no old VM is left", c.remaining(old...) == 0, row.wantsToEnd)
				equal(c.world, "VMs", len(c.sim.Machines()), map[bool]int{true: 3, false: 4}[row.wantsToEnd])
				equal(c.world, "pods that wait", c.waiting(), 0)
				equal(c.world, "a move was begun", strings.Contains(c.told(), "ReplacementStarted"), row.wantsToEnd)
			})
		})
	}
}
