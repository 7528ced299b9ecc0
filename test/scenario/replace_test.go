package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azuresim"
)

const onDrift = "azscaler-replace-drifted"

// fleetOf is the scale set "workers" at its minimum, with these names and values of tags.
func fleetOf(size, maxSize int, tags ...string) setup {
	set := azuresim.ScaleSet{Name: "workers", Capacity: size, Tags: map[string]string{}}
	for pair := range slices.Chunk(tags, 2) {
		set.Tags[pair[0]] = pair[1]
	}
	s := sets(set)
	s.Nodes = []string{fmt.Sprintf("%d:%d:workers", size, maxSize)}
	return s
}

// working runs a test in a cluster that has one pod of the app "web" on each VM, of which one may be down at a time.
func working(t *testing.T, s setup, test func(c *workCluster, old []azuresim.Machine)) {
	t.Helper()
	t.Parallel()
	deleteStaleNodes := s.DeleteStaleNodes
	s.DeleteStaleNodes = false // until there is a cluster
	simulate(t, s, func(w *world) {
		w.options.DeleteStaleNodes = deleteStaleNodes
		c, old := w.withWork(10*time.Millisecond), w.sim.Machines()
		c.deploy("web", nil, old...)
		c.locked(func() { c.allowed["web"] = 1 })
		c.pass(time.Minute)
		test(c, old)
	})
}

func TestANewImageRollsThroughAGroup(t *testing.T) {
	for _, flexible := range []bool{false, true} {
		for _, on := range []bool{false, true} {
			t.Run(fmt.Sprintf("flexible=%t,switches=%t", flexible, on), func(t *testing.T) {
				s := fleetOf(10, 11, onDrift, "true")
				s.ScaleSets[0].Flexible, s.Switches = flexible, switchesFrom(func() bool { return on })
				working(t, s, func(c *workCluster, old []azuresim.Machine) {
					c.pass(10 * time.Minute)
					c.untouched(old)
					c.check(c.sim.SetImage("workers", "next", true))
					t.Log("it took", c.replaced(10, 2*time.Hour, old...))
					equal(c.world, "the most VMs, and those deleted", [2]int{c.mostVMs, len(c.sim.Destroyed())}, [2]int{11, 10})
				})
			})
		}
	}
}

func TestNothingIsReplacedWithoutOptingIn(t *testing.T) {
	working(t, fleetOf(10, 11), func(c *workCluster, old []azuresim.Machine) {
		c.check(c.sim.SetImage("workers", "next", true))
		c.silence(old[0])
		c.annotate(old[1], "azscaler/notice", `{"type": "Preempt"}`)
		c.pass(time.Hour)
		c.untouched(old)
		c.locked(func() { equal(c.world, "writes to Kubernetes", c.writes, 0) })
	})
}

func TestADryRunOnlyLogsAReplacement(t *testing.T) {
	s := fleetOf(10, 11, onDrift, "true", "azscaler-drain-on-notice", "true")
	s.DryRun, s.DeleteStaleNodes = true, true
	working(t, s, func(c *workCluster, old []azuresim.Machine) {
		c.check(c.sim.SetImage("workers", "next", true))
		c.annotate(old[1], "azscaler/notice", `{"type": "Preempt"}`)
		c.pass(5 * time.Minute)
		c.check(c.sim.Evict(old[2].VMID))
		c.pass(10 * time.Minute)
		c.locked(func() { equal(c.world, "writes to Kubernetes and Azure", c.writes+len(c.world.writes()), 0) })
		for _, step := range []string{"Adding a VM", "Preempt", "Deleted the Node"} {
			equal(c.world, "a dry run has logged "+step, c.logged("Dry run", step) > 0, true)
		}
	})
}

func TestAnImageThatNeverJoinsCostsNoOldNode(t *testing.T) {
	working(t, fleetOf(10, 20, onDrift, "true", "azscaler-max-unavailable", "20%"), func(c *workCluster, old []azuresim.Machine) {
		c.check(c.sim.SetImage("workers", "broken", false))
		c.pass(30 * time.Minute)
		c.restart()
		c.pass(30 * time.Minute)
		c.untouched(old)
		equal(c.world, "the most VMs, and those tried", [2]int{c.mostVMs, len(c.sim.Destroyed())}, [2]int{12, 2})
		c.wantEvent("has no Node")

		c.check(c.sim.SetImage("workers", "mended", true))
		c.replaced(10, 2*time.Hour, old...)
	})
}

func TestAShortageOnlyPostponesARollOut(t *testing.T) {
	for _, leave := range []bool{false, true} {
		t.Run(fmt.Sprint("failed VMs stay=", leave), func(t *testing.T) {
			working(t, fleetOf(3, 9, onDrift, "true"), func(c *workCluster, old []azuresim.Machine) {
				c.sim.SetStockOuts(azuresim.StockOut{ScaleSet: "workers", LeaveVMs: leave})
				c.check(c.sim.SetImage("workers", "next", true))
				c.pass(50 * time.Minute)
				c.untouched(old)
				c.wantEvent("AllocationFailed")
				equal(c.world, "tries, which are ten minutes apart", len(c.calls("PatchScaleSet")), 5)
				c.sim.SetStockOuts()
				c.replaced(3, 25*time.Minute, old...)
			})
		})
	}
}

func TestAtItsMaximumAGroupWaitsAndSaysWhy(t *testing.T) {
	working(t, fleetOf(3, 3), func(c *workCluster, old []azuresim.Machine) {
		c.request(old[0])
		c.pass(20 * time.Minute)
		c.untouched(old)
		equal(c.world, "events about it", strings.Count(c.told(), "at its maximum of 3"), 1)
	})
}

func TestOldNodesAreReplaced(t *testing.T) {
	working(t, fleetOf(3, 4, "azscaler-max-age", "1h"), func(c *workCluster, old []azuresim.Machine) {
		c.pass(55 * time.Minute)
		c.untouched(old)
		c.replaced(3, 30*time.Minute, old...)
	})
}

func TestAReplacementIsNewAndItsPredecessorDeletedInDeallocateMode(t *testing.T) {
	s := fleetOf(3, 9, "azscaler-scale-down-mode", "deallocate")
	s.Nodes = []string{"0:9:workers"}
	working(t, s, func(c *workCluster, old []azuresim.Machine) {
		c.remove("workers", old[2])
		c.pass(5 * time.Minute)
		c.request(old[0])
		c.until(20*time.Minute, "the old VM is gone", func() bool { return c.remaining(old[0]) == 0 })
		equal(c.world, "the running VMs, and all", [2]int{len(c.running("workers")), len(c.sim.Machines())}, [2]int{2, 3})
		equal(c.world, "the deallocated VM", c.machines("workers")[1].Power, "deallocated")
	})
}

func TestOnlyTheExtraNodeIsKeptFromScaleDown(t *testing.T) {
	s := fleetOf(5, 9)
	s.Nodes = []string{"2:9:workers"}
	working(t, s, func(c *workCluster, old []azuresim.Machine) {
		c.locked(func() { c.volumes["pv"] = old[0].HostName })
		c.request(old[0])
		c.reaches("Detaching")
		c.pass(scanInterval)
		equal(c.world, "the minimum", c.NodeGroups()[0].MinSize(), 3)
		equal(c.world, "pinned Nodes", c.count(func(n *corev1.Node) bool { return n.Annotations[scaleDownDisabled] == "true" }), 1)
		c.replaced(5, time.Hour, old[0])
		c.pass(time.Minute)
		equal(c.world, "the minimum afterwards", c.NodeGroups()[0].MinSize(), 2)
	})
}

func TestNoLoopHasAMinimumAboveTheTarget(t *testing.T) {
	working(t, fleetOf(3, 9), func(c *workCluster, old []azuresim.Machine) {
		c.request(old[0])
		c.until(time.Hour, "the VM is gone", func() bool {
			g := c.NodeGroups()[0]
			equal(c.world, "one has", g.MinSize() > g.TargetSize(), false)
			return c.remaining(old[0]) == 0
		})
	})
}

func TestProtectedNodesAndPodsAreLeftAlone(t *testing.T) {
	working(t, fleetOf(7, 9, onDrift, "true"), func(c *workCluster, old []azuresim.Machine) {
		c.annotate(old[0], scaleDownDisabled, "true")
		c.edit(old[1], func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}} })
		c.deploy("batch", func(p *corev1.Pod) {
			p.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
		}, old[2])
		c.deploy("bare", func(p *corev1.Pod) { p.OwnerReferences = nil }, old[3])
		c.deploy("single", nil, old[4])
		c.locked(func() { c.allowed["single"] = 0 })
		c.check(c.sim.Protect(old[5].VMID, true))
		c.check(c.sim.SetImage("workers", "next", true))
		c.pass(time.Hour)
		equal(c.world, "the kept VMs, and the other", [2]int{c.remaining(old[:6]...), c.remaining(old[6])}, [2]int{6, 0})
		equal(c.world, "replacements", strings.Count(c.told(), "ReplacementStarted"), 1)
		for _, why := range []string{"scale-down-disabled", "safe-to-evict=false", "no controller", "disruption budget", "instance protection"} {
			c.wantEvent(why)
		}
	})
}

func TestADrainThatCannotFinishIsUndone(t *testing.T) {
	working(t, fleetOf(3, 9), func(c *workCluster, old []azuresim.Machine) {
		c.request(old[0])
		c.reaches("Adding")
		c.locked(func() { c.allowed["web"] = 0 })
		c.reaches("GivenUp")
		c.pass(3 * time.Minute)
		c.untouched(old)
		c.wantEvent("the drain did not finish within 15m0s: pod default/web-first-0 cannot be evicted")

		c.locked(func() { c.allowed["web"] = 1 })
		c.request(old[0])
		c.replaced(3, 10*time.Minute, old[0])
	})
}

func TestAWithdrawnRequestIsUndone(t *testing.T) {
	working(t, fleetOf(3, 9), func(c *workCluster, old []azuresim.Machine) {
		c.locked(func() { c.volumes["pv"] = old[0].HostName })
		c.request(old[0])
		c.reaches("Detaching")
		c.annotate(old[0], "azscaler/replacement-requested", "")
		c.pass(10 * time.Minute)
		// The new node has the evicted pods by now, and a kubelet's word must not move them again.
		c.untouched(append(old, c.newSince(old)[0]))
	})
}

func TestAnUndoDeletesNoVMThatIsAboutToJoin(t *testing.T) {
	s := fleetOf(3, 9)
	s.Timing.Create = azuresim.Duration(30 * time.Second)
	for after := 20 * time.Second; after < 30*time.Second; after += 2 * time.Second {
		t.Run(after.String(), func(t *testing.T) {
			working(t, s, func(c *workCluster, old []azuresim.Machine) {
				c.request(old[0])
				c.reaches("Adding")
				c.pass(after)
				c.annotate(old[0], "azscaler/replacement-requested", "")
				c.pass(3 * time.Minute)
				c.untouched(old)
				equal(c.world, "whether the new VM had a Node to cordon before it was deleted", c.joined[c.sim.Destroyed()[0].VMID], true)
			})
		})
	}
}

func TestARestartInAnyPhaseCarriesOn(t *testing.T) {
	for _, phase := range []string{"Adding", "Draining", "Detaching", "Deleting"} {
		t.Run(phase, func(t *testing.T) {
			working(t, fleetOf(3, 9), func(c *workCluster, old []azuresim.Machine) {
				c.locked(func() { c.volumes["pv"] = old[0].HostName })
				c.request(old[0])
				c.reaches(phase)
				c.restart()
				c.replaced(3, 20*time.Minute, old[0])
				equal(c.world, "the most VMs, and those deleted", [2]int{c.mostVMs, len(c.sim.Destroyed())}, [2]int{4, 1})
			})
		})
	}
}

func TestAReplicaThatHasLostTheLeadReplacesNothing(t *testing.T) {
	working(t, fleetOf(3, 9), func(c *workCluster, old []azuresim.Machine) {
		time.Sleep(20 * time.Second)
		c.request(old[0])
		time.Sleep(10 * time.Minute)
		c.untouched(old)
	})
}

func TestAVMIsDeletedOnlyAfterItsVolumeIsDetached(t *testing.T) {
	working(t, fleetOf(3, 4), func(c *workCluster, old []azuresim.Machine) {
		c.locked(func() { c.volumes["ledger-0"], c.volumes["ledger-1"] = old[0].HostName, old[1].HostName })
		c.request(old[0])
		c.reaches("Detaching")
		c.pass(40 * time.Second)
		equal(c.world, "deletes while it is attached", len(c.running("workers")), 4)
		c.locked(func() { delete(c.volumes, "ledger-0") })
		c.replaced(3, 3*time.Minute, old[0])

		c.request(old[1])
		c.replaced(3, 15*time.Minute, old[1])
		c.wantEvent("still has attached: ledger-1")
	})
}

func TestANodeIsNotDrainedForOneInAnotherZone(t *testing.T) {
	for room, replaced := range map[int]bool{1: false, 3: true} {
		t.Run(fmt.Sprint("room for ", room), func(t *testing.T) {
			s := fleetOf(3, 3+room)
			s.ScaleSets[0].Zones = []string{"1", "2", "3"}
			working(t, s, func(c *workCluster, old []azuresim.Machine) {
				c.deploy("ledger", c.withDisk, old[2])
				c.request(old[2])
				c.pass(50 * time.Minute)
				c.wantEvent("may need zone 3, and Azure put the new VM in zone 1")
				c.locked(func() { equal(c.world, "a pod waited", c.longestWait > 2*time.Second, false) })
				if !replaced {
					c.untouched(old)
					return
				}
				// A spare that has got a pod meanwhile is the autoscaler's to remove.
				equal(c.world, "the old VM, marked Nodes, and whether a spare went", [3]any{c.remaining(old[2]), c.count(marked), len(c.sim.Machines()) < 5}, [3]any{0, 0, true})
			})
		})
	}
}

func TestAPodThatToleratesTheCordonIsEvictedOnce(t *testing.T) {
	working(t, fleetOf(3, 4), func(c *workCluster, old []azuresim.Machine) {
		c.deploy("net-operator", func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }, old[0])
		c.request(old[0])
		c.replaced(3, 6*time.Minute, old[0])
		equal(c.world, "evictions", len(c.evicted("net-operator")), 1)
	})
}

func TestTheOldNodeWaitsUntilTheNewOneIsInitialised(t *testing.T) {
	own := corev1.Taint{Key: "lane", Value: "render", Effect: corev1.TaintEffectNoSchedule}
	uninitialised := corev1.Taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: corev1.TaintEffectNoSchedule}
	working(t, fleetOf(3, 4, templateTag+"taint_lane", "render:NoSchedule"), func(c *workCluster, old []azuresim.Machine) {
		c.locked(func() { c.onJoin = func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{own, uninitialised} } })
		c.request(old[0])
		c.until(5*time.Minute, "the new Node joins", func() bool { return c.count(anyNode) == 4 })
		c.pass(3 * time.Minute)
		equal(c.world, "old VMs, and cordoned Nodes", [2]int{c.remaining(old...), c.count(cordoned)}, [2]int{3, 0})
		vms := c.sim.Machines()
		c.edit(vms[len(vms)-1], func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{own} })
		c.replaced(3, 3*time.Minute, old[0])

		before := c.sim.Machines()
		c.request(old[1])
		c.pass(30 * time.Minute)
		c.untouched(before)
		c.wantEvent("has the taint " + uninitialised.Key)
	})
}

func TestADeclaredPoolsNodeIsReplaced(t *testing.T) {
	s := setup{pools: workersPool(3, 4, `sizes: [Standard_D2s_v3], tags: {azscaler-repair-after: 10m, azscaler-replace-drifted: "true"}`)}
	simulate(t, s, func(w *world) {
		w.startWith("workers", 3)
		c, old := w.withWork(0), w.sim.Machines()
		c.deploy("web", nil, old...)
		c.pass(20 * time.Minute)
		c.untouched(old)
		c.request(old[0])
		c.replaced(3, 10*time.Minute, old[0])
		c.silence(old[1])
		c.replaced(3, 20*time.Minute, old[1])
	})
}
