package plan

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/azscaler/azscaler/internal/azure/armerror"
	"github.com/azscaler/azscaler/internal/config/tags"
	"github.com/azscaler/azscaler/internal/kube"
	"github.com/azscaler/azscaler/internal/pool/state"
)

const (
	starts  = " Adding ReplacementStarted"
	buys    = "; pool +g"
	repairs = " Draining cordon=true ReplacementStarted"
	isHeld  = " ReplacementWaiting"
)

type decision struct {
	name    string
	arrange func(*world)
	want    string
}

func decide(t *testing.T, decisions []decision) {
	t.Helper()
	for _, c := range decisions {
		w := newWorld()
		c.arrange(w)
		if got := describe(w.plan()); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, c.want)
		}
	}
}

func TestWhatStarts(t *testing.T) {
	decide(t, []decision{
		{"nothing is due", func(*world) {}, ""},
		{"one at a time", func(w *world) { w.drift(1, 2) }, "n1" + starts + buys},
		{"no more than there is room for", func(w *world) {
			w.drift(1, 2, 3, 4)
			w.Disruption.MaxUnavailable, w.Max = &tags.Share{Value: 4}, 12
		}, "n1" + starts + "; n2" + starts + "; n3" + isHeld + buys + " +g"},
		{"a limit of zero freezes", func(w *world) { w.drift(1); w.set(tags.MaxUnavailable, "0") }, "n1" + isHeld},
		{"and spares a repair", func(w *world) { w.kill(time.Hour, 5); w.set(tags.MaxUnavailable, "0") }, "n5" + repairs},
		{"a pause holds drift", func(w *world) { w.drift(1); w.set(tags.Paused, "true") }, "n1" + isHeld},
		{"and so does a window that is shut", func(w *world) { w.drift(1); w.set(tags.Windows, "0 2 * * * 4h") }, "n1" + isHeld},
		{"or cannot be read", func(w *world) { w.drift(1); w.set(tags.Windows, "at night") }, "n1" + isHeld},
		{"but not an open one", func(w *world) { w.drift(1); w.set(tags.Windows, "0 10 * * * 4h") }, "n1" + starts + buys},
		{"neither holds a request or a repair", func(w *world) {
			w.Nodes[1].Annotations[RequestAnnotation] = "true"
			w.kill(time.Hour, 5)
			w.set(tags.Paused, "true")
		}, "n1" + starts + "; n5" + repairs + buys},
		{"the limit spans a pool's groups", func(w *world) {
			old, _ := w.replacing(Detaching, time.Minute)
			w.attach(old)
			w.Nodes[1].Group = w.offer("other", 4, "", 1)
			w.drift(1)
		}, ""},
		{"a VM on order would pass for ours", func(w *world) { w.drift(1); w.group.Requested = 1 }, ""},
		{"an unknown age is not old", func(w *world) {
			w.Disruption.MaxAge = time.Hour
			for _, n := range w.Nodes {
				n.VM.Created = time.Time{}
			}
		}, ""},
		{"someone else's cordon", func(w *world) { w.drift(1); w.Nodes[1].Spec.Unschedulable = true }, "n1" + isHeld},
		{"an unneeded node is left to the autoscaler", func(w *world) { w.drift(1); w.Nodes[1].Seen.UnneededSince = ago(time.Minute) }, "n1" + isHeld},
		{"but not for ever", func(w *world) { w.drift(1); w.Nodes[1].Seen.UnneededSince = ago(time.Hour) }, "n1" + starts + buys},
		{"a Node's own word holds no place", func(w *world) { w.drift(1); w.Nodes[0].Annotations[PhaseAnnotation] = "x" }, "n1" + starts + buys},
		{"false is no request", func(w *world) { w.Nodes[0].Annotations[RequestAnnotation] = "false" }, ""},
		{"asking again and again ends", func(w *world) {
			w.record(w.Nodes[0], Move{Phase: GivenUp, Reason: Request, Since: ago(time.Minute), Failures: maxRetries + 1, Setback: NodeFailed})
			w.Nodes[0].Annotations[RequestAnnotation] = now.Format(time.RFC3339)
		}, "n0" + isHeld},
		{"the last records are for repairs", func(w *world) { w.drift(1); w.kill(time.Hour, 5); w.Room = repairRoom }, "n1" + isHeld + "; n5" + repairs},
		{"no room for a record", func(w *world) { w.kill(time.Hour, 5); w.Room = 0 }, "n5" + isHeld},
		{"pods that cannot be read", func(w *world) { w.drift(1); w.WorkloadsErr = errors.New("forbidden") }, "n1" + isHeld},
		{"a pod that would be lost", func(w *world) { w.drift(1); w.run(w.Nodes[1], 1, bare) }, "n1" + isHeld},
		{"unless there is a drain timeout", func(w *world) { w.drift(1); w.run(w.Nodes[1], 1, bare); w.set(tags.DrainTimeout, "2h") }, "n1" + starts + buys},
		{"a budget that is spent for now", func(w *world) { w.drift(1); w.run(w.Nodes[1], 1); w.budget(0, 1) }, "n1" + isHeld},
		{"one that is shut at rest is probed", func(w *world) { w.drift(1); w.run(w.Nodes[1], 1); w.budget(0, 0) }, "n1 Probing cordon=true ReplacementWaiting ReplacementProbing"},
		{"after the nodes that can go", func(w *world) { w.drift(1, 2); w.run(w.Nodes[1], 1); w.budget(0, 0) }, "n1" + isHeld + "; n2" + starts + buys},
		{"deleting first", func(w *world) { w.drift(1); w.Min, w.Max = 10, 10; w.set(tags.DeleteFirst, "true") }, "n1" + repairs},
		{"goes only one below the minimum", func(w *world) {
			w.drift(1, 2)
			w.Min, w.Disruption.DeleteFirst, w.Disruption.MaxUnavailable = 10, true, &tags.Share{Value: 2}
		}, "n1" + repairs + "; n2" + isHeld},
		{"a failure stops the rest, and not a new request", func(w *world) {
			w.drift(0, 1)
			w.record(w.Nodes[0], Move{Phase: GivenUp, Reason: Drift, Since: ago(90 * time.Minute), Failures: 2, Setback: PoolFailed})
			w.Nodes[2].Annotations[RequestAnnotation] = ago(2 * time.Hour).Format(time.RFC3339)
			w.Nodes[3].Annotations[RequestAnnotation] = ago(time.Minute).Format(time.RFC3339)
		}, "n2" + isHeld + "; n3" + starts + buys},
		{"until the pool is edited", func(w *world) {
			w.drift(0)
			w.record(w.Nodes[0], Move{Phase: GivenUp, Reason: Drift, Since: ago(time.Minute), Failures: 2, Setback: PoolFailed, Model: "typo"})
		}, "n0" + starts + buys},
	})
}

func TestWhatIsBought(t *testing.T) {
	short := func(g *Group) { g.Row.Room, g.Row.Shortage = 0, &armerror.Error{Code: "SkuNotAvailable"} }
	due := func(arrange func(w *world, n *Node)) func(*world) {
		return func(w *world) { w.drift(1); arrange(w, w.Nodes[1]) }
	}
	fill := func(w *world) {
		for _, n := range w.Nodes {
			w.run(n, 2)
			w.run(n, 2)
		}
	}
	const unplaced = "n1 NoPlaceForPod ReplacementWaiting"
	decide(t, []decision{
		{"the cheapest that is no smaller", due(func(w *world, _ *Node) { w.offer("small", 2, "", 0.1); w.offer("twin", 4, "", 0.9) }), "n1" + starts + "; pool +twin"},
		{"a larger one in a shortage", due(func(w *world, _ *Node) { short(w.group); w.offer("large", 8, "", 2) }), "n1" + starts + "; pool +large"},
		{"several smaller ones if that is all", due(func(w *world, _ *Node) { fill(w); w.group.Row = nil; w.offer("small", 2, "", 1) }), "n1" + starts + "; pool +small +small"},
		{"fewer where others have room", due(func(w *world, n *Node) {
			w.run(n, 2)
			w.run(n, 2)
			w.group.Row = nil
			w.offer("small", 2, "", 1)
		}), "n1" + starts + "; pool +small"},
		{"nothing in a shortage of all", due(func(w *world, _ *Node) { short(w.group) }), "n1 ReplacementWaiting ReplacementWaiting"},
		{"the zone that a pod needs", due(func(w *world, n *Node) {
			w.run(n, 1, selecting(corev1.LabelTopologyZone, "2"))
			w.group.Row = nil
			w.offer("zone1", 4, "1", 1)
			w.offer("zone2", 4, "2", 2)
		}), "n1" + starts + "; pool +zone2"},
		{"its own zone where that cannot be told", due(func(w *world, n *Node) {
			w.run(n, 1, func(pod *corev1.Pod) { pod.Spec.SchedulerName = "other" })
			n.VM.Zone, w.group.Row = "2", nil
			w.offer("zone1", 4, "1", 1)
			w.offer("zone2", 4, "2", 2)
		}), "n1" + starts + "; pool +zone2"},
		{"a label that only the Node shows comes with the next", due(func(w *world, n *Node) {
			n.Labels["agent"] = "yes"
			w.run(n, 1, selecting("agent", "yes"))
		}), "n1" + starts + buys},
		{"one that the pool has dropped does not", due(func(w *world, n *Node) {
			n.Labels["tier"], w.group.Template.Labels["tier"], w.group.Row = "web", "web", nil
			w.run(n, 1, selecting("tier", "web"))
			w.offer("typo", 4, "", 1)
		}), unplaced},
		{"nor is an outdated node a place", due(func(w *world, n *Node) {
			w.drift(2)
			w.Nodes[2].Spec.ProviderID = ""
			n.Labels["tier"], w.Nodes[2].Labels["tier"], w.group.Template.Labels["tier"], w.group.Row = "web", "web", "web", nil
			w.run(n, 1, selecting("tier", "web"))
			w.offer("typo", 4, "", 1)
		}), unplaced + "; n2" + isHeld},
		{"a full node is like its successor, although the template errs low", due(func(w *world, _ *Node) {
			fill(w)
			w.group.Template.Status.Allocatable = cores(3)
		}), "n1" + starts + buys},
		{"nothing for a pool that is emptied into others", due(func(w *world, n *Node) { w.run(n, 1); w.Retiring, w.Min, w.Max = true, 0, 0 }), "n1" + starts},
		{"two of its nodes do not count on the same room", func(w *world) {
			w.retire(0, 1)
			w.Disruption.MaxUnavailable = &tags.Share{Value: 2}
			w.run(w.Nodes[0], 3)
			w.run(w.Nodes[1], 3)
			for _, n := range w.Nodes[3:] {
				w.run(n, 4)
			}
		}, "n0" + starts + "; " + unplaced},
		{"free room is no place for a pod that cannot be modelled", func(w *world) {
			w.retire(1)
			w.run(w.Nodes[1], 1, func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })
		}, unplaced},
		{"nor are smaller nodes", due(func(w *world, n *Node) {
			w.run(n, 1, func(pod *corev1.Pod) { pod.Spec.SchedulerName = "other" })
			w.group.Row = nil
			w.offer("small", 2, "", 1)
		}), unplaced},
		{"deleting first learns from the last new node what label is lost", due(func(w *world, n *Node) {
			w.Disruption.DeleteFirst, n.Labels["tier"], w.add(ago(time.Minute)).Labels["tier"] = true, "web", "wbe"
			w.run(n, 1, selecting("tier", "web"))
		}), unplaced},
		{"and notes that a pod needs its zone, for which the refill then waits", func(w *world) {
			w.group.Offering.Zone, w.Nodes[0].VM.Phase = "1", state.Missing
			short(w.group)
			w.offer("zone2", 4, "2", 1)
			w.record(w.Nodes[0], Move{Phase: Refilling, Reason: Drift, DeleteFirst: true, Since: now, New: []NewNode{{Group: "g", Zonal: true, Owed: true, After: now}}})
		}, ""},
		{"a pool that is emptied waits if the others are full", due(func(w *world, _ *Node) { fill(w); w.Retiring, w.Min, w.Max = true, 0, 0 }), unplaced},
	})
}

func TestRepair(t *testing.T) {
	decide(t, []decision{
		{"not dead for long enough", func(w *world) { w.kill(9*time.Minute, 5) }, ""},
		{"20% is no outage", func(w *world) { w.kill(time.Hour, 4, 5) }, "n4" + repairs},
		{"30% is, however recent", func(w *world) { w.kill(time.Hour, 4); w.kill(time.Second, 5, 6) }, "n4" + isHeld},
		{"the pool's zone is out", func(w *world) {
			w.kill(time.Hour, 4, 5)
			w.Nodes[4].VM.Zone, w.Nodes[5].VM.Zone = "3", "3"
		}, "n4" + isHeld + "; n5" + isHeld},
		{"the cluster is out", func(w *world) {
			for range 3 {
				w.add(ago(time.Hour)).Group = nil
			}
			w.kill(time.Hour, 4, 10, 11, 12)
		}, "n4" + isHeld},
		{"never Ready", func(w *world) { w.Nodes[4].Status.Conditions, w.Nodes[4].Seen.UnreadySince = nil, ago(time.Hour) }, ""},
		{"an outage has just ended", func(w *world) { w.kill(time.Hour, 4); w.Nodes[4].Seen.OutageAt = ago(9 * time.Minute) }, "n4" + isHeld},
		{"already below the minimum", func(w *world) { w.kill(time.Hour, 4); w.Min = 12 }, "n4" + isHeld},
		{"a long drain holds up none", func(w *world) { old, _ := w.replacing(Detaching, time.Minute); w.attach(old); w.kill(time.Hour, 5) }, "n5" + repairs},
		{"nor does a delete that never ends", func(w *world) {
			w.repairing(state.RemovalAccepted)
			w.moves[0].New, w.moves[0].Since = nil, ago(time.Hour)
			w.kill(time.Hour, 5)
		}, "n5" + repairs},
		{"one below the minimum", func(w *world) { w.Min = 11 }, "pool +g ReplacementAdding"},
		{"one below, and nothing to be had", func(w *world) { w.Min, w.group.Row.Room = 11, 0 }, ""},
		{"one below, without repair", func(w *world) { w.Min, w.Disruption.RepairAfter = 11, 0 }, ""},

		{"no VM is added for a queued delete", func(w *world) { w.repairing(state.RemovalQueued) }, "n0 delete the VM"},
		{"nor for an unanswered one", func(w *world) { w.repairing(state.RemovalSubmitting) }, "n0 delete the VM"},
		{"but for an accepted one", func(w *world) { w.repairing(state.RemovalAccepted) }, "n0 Deleting ReplacementAdding" + buys},
		{"also if the Node has gone", func(w *world) { w.repairing(state.RemovalAccepted); w.Nodes = w.Nodes[1:] }, "n0 Deleting" + buys + " ReplacementAdding"},
		{"in another size if its own is short", func(w *world) {
			w.repairing(state.RemovalAccepted)
			w.group.ShortAt = now
			w.offer("large", 8, "", 2)
		}, "n0 Deleting ReplacementAdding; pool +large"},
		{"it recovers while its delete is queued", func(w *world) { revive(w.repairing(state.RemovalQueued)) }, "n0 take the delete back"},
		{"or unanswered", func(w *world) { revive(w.repairing(state.RemovalSubmitting)) }, "n0 take the delete back"},
		{"the autoscaler's delete is not taken back", func(w *world) {
			n := w.repairing(state.RemovalQueued)
			revive(n)
			n.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}
		}, ""},
		{"it recovers after its VM was added", func(w *world) {
			revive(w.repairing(state.Running))
			w.moves[0].New = []NewNode{{Group: "g", After: ago(time.Hour)}}
		}, "n0 Adding cordon=false ReplacementStarted"},
		{"it is uncordoned while the delete is queued", func(w *world) {
			w.repairing(state.RemovalQueued).Spec.Unschedulable = false
		}, "n0 Undoing cordon=false take the delete back ReplacementGivenUp"},
	})
}

func TestARepairOwesAVMOnlyOnce(t *testing.T) {
	for _, c := range []struct {
		earlier Move
		want    bool
	}{
		{Move{Reason: Drift}, true},
		{Move{Reason: Repair, New: []NewNode{{Group: "g", Owed: true}}}, true},
		{Move{Reason: Repair, New: []NewNode{{Group: "g"}}}, false},
		{Move{Reason: Surplus}, false},
	} {
		w := newWorld()
		w.kill(3*time.Hour, 0)
		c.earlier.Phase, c.earlier.Since, c.earlier.Failures = GivenUp, ago(2*time.Hour), 1
		w.record(w.Nodes[0], c.earlier)
		if got := w.plan().Moves["n0"]; got.Reason != Repair || got.owes() != c.want {
			t.Errorf("after %+v: got %+v, want a repair that owes a VM: %t", c.earlier, got, c.want)
		}
	}
}

func TestEachPhase(t *testing.T) {
	in := func(phase Phase, since time.Duration, arrange func(w *world, old, added *Node)) func(*world) {
		return func(w *world) {
			old, added := w.replacing(phase, since)
			arrange(w, old, added)
		}
	}
	asItIs := func(*world, *Node, *Node) {}
	unjoined := func(w *world, _, n *Node) {
		n.VM.Group = w.group.ID
		w.Nodes, w.group.VMs = w.Nodes[:10], append(w.group.VMs, n.VM)
	}
	tainted := func(key string) []corev1.Taint {
		return []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
	}
	const drains = "n0 Draining cordon=true ReplacementDraining"
	decide(t, []decision{
		{"the new node is fit", in(Adding, time.Minute, asItIs), drains},
		{"it has the pool's new taint", in(Adding, time.Minute, func(w *world, _, n *Node) {
			n.Spec.Taints, w.group.Template.Spec.Taints = tainted("lane"), tainted("lane")
		}), drains},
		{"it has a start-up taint, as the old one has", in(Adding, time.Minute, func(w *world, old, n *Node) {
			n.Spec.Taints, old.Spec.Taints, w.StartupTaints = tainted("cni"), tainted("cni"), []string{"cni"}
		}), ""},
		{"it lacks the GPU", in(Adding, time.Minute, func(_ *world, old, _ *Node) { offerGPU(old) }), ""},
		{"for good", in(Adding, time.Hour, func(w *world, _, _ *Node) { offerGPU(w.Nodes[:10]...) }), "n0 Undoing ReplacementStopped"},
		{"a GPU that one Node claims stops no other", in(Adding, time.Hour, func(_ *world, old, _ *Node) { offerGPU(old) }), "n0 Undoing ReplacementGivenUp"},
		{"it lacks a label that was expected", in(Adding, time.Minute, func(w *world, old, _ *Node) {
			old.Labels["agent"] = "yes"
			w.run(old, 1, selecting("agent", "yes"))
		}), "n0 Undoing ReplacementGivenUp"},
		{"it has drifted too", in(Adding, time.Minute, func(w *world, _, _ *Node) { w.drift(10) }), "n0 Undoing ReplacementStopped"},
		{"because the pool was edited again", in(Adding, time.Minute, func(w *world, _, _ *Node) { w.drift(10); w.Model = "next" }), "n0 Undoing ReplacementPostponed"},
		{"Azure has no room for it", in(Adding, time.Minute, func(_ *world, _, n *Node) {
			n.VM.Phase, n.VM.Failure = state.Failed, &armerror.Error{Cause: armerror.Capacity}
		}), "n0 Undoing ReplacementPostponed"},
		{"or refuses it for another reason", in(Adding, time.Minute, func(_ *world, _, n *Node) {
			n.VM.Phase, n.VM.Failure = state.Failed, &armerror.Error{Cause: armerror.Invalid}
		}), "n0 Undoing ReplacementStopped"},
		{"the minimum has risen", in(Adding, time.Minute, func(w *world, _, _ *Node) { w.Min = 11 }), "n0" + isHeld},
		{"it has drifted at once in another pool", in(Adding, time.Minute, func(w *world, _, n *Node) {
			other := &Pool{ID: "other", Model: "its own", Max: 5, Detailed: true}
			n.Group = &Group{ID: "o", Pool: other, JoinTimeout: time.Hour}
			other.Groups, w.Pools, w.moves[0].New[0].Model = []*Group{n.Group}, append(w.Pools, other), other.Model
			w.drift(10)
		}), "n0 Undoing ReplacementStopped"},
		{"it lacks a label, which is not the fault of its zone", in(Adding, time.Minute, func(w *world, old, n *Node) {
			w.group.Spans, old.VM.Zone, n.VM.Zone, old.Labels["agent"] = 3, "1", "2", "yes"
			w.run(old, 1, selecting("agent", "yes"))
		}), "n0 Undoing ReplacementGivenUp"},
		{"the autoscaler's delete of the old node never ends", in(Adding, time.Hour, func(w *world, old, _ *Node) {
			old.VM.Phase = state.RemovalAccepted
			w.drift(1)
		}), "n1" + starts + buys},
		{"the window has shut", in(Adding, time.Minute, func(w *world, _, _ *Node) { w.Disruption.Paused = true }), "n0 Undoing ReplacementPostponed"},
		{"the order died with the last process", func(w *world) {
			w.drift(0)
			w.record(w.Nodes[0], Move{Phase: Adding, Reason: Drift, Since: ago(time.Hour), New: []NewNode{{Group: "g", After: ago(time.Hour)}}})
			w.WatchedSince = ago(time.Minute)
		}, "n0 Undoing ReplacementPostponed"},

		{"a new server that cannot tell drift yet undoes nothing", in(Draining, time.Minute, func(w *world, old, _ *Node) {
			old.VM.Drift, w.DriftUnknown, w.WatchedSince = "", true, ago(time.Minute)
		}), ""},
		{"a drain that has begun may finish", in(Draining, time.Minute, func(w *world, old, _ *Node) { w.run(old, 1); w.Disruption.Paused = true }), "n0 evict pods"},
		{"a spent budget costs no request", in(Draining, time.Minute, func(w *world, old, _ *Node) { w.run(old, 1); w.budget(0, 1) }), ""},
		{"a pod has lost its place", in(Draining, time.Minute, func(w *world, old, _ *Node) { w.run(old, 1, selecting("a", "b")) }), "n0 Undoing cordon=false ReplacementGivenUp"},
		{"a Node that does not stay cordoned", in(Draining, time.Hour, func(_ *world, old, _ *Node) { old.Spec.Unschedulable = false }), "n0 Undoing cordon=false ReplacementGivenUp"},
		{"a pod gets its whole grace period", in(Draining, time.Hour, func(w *world, old, _ *Node) {
			w.run(old, 1, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(now.Add(time.Hour))) })
		}), ""},
		{"a drain that cannot finish", in(Draining, time.Hour, func(w *world, old, _ *Node) { w.run(old, 1, bare) }), "n0 Undoing cordon=false ReplacementGivenUp"},
		{"waits for the drain timeout", in(Draining, time.Hour, func(w *world, old, _ *Node) { w.run(old, 1, bare); w.set(tags.DrainTimeout, "2h") }), ""},
		{"evicts what is left then", in(Draining, time.Hour, func(w *world, old, _ *Node) { w.run(old, 1, bare); w.set(tags.DrainTimeout, "59m") }), "n0 evict pods"},
		{"and goes on", in(Draining, time.Hour, func(w *world, old, _ *Node) { w.run(old, 1, bare); w.set(tags.DrainTimeout, "58m") }), "n0 Detaching"},
		{"the load balancers get their time", in(Detaching, time.Second, asItIs), ""},
		{"and have had it", in(Detaching, time.Minute, asItIs), "n0 Deleting ReplacementDeleting"},

		{"the delete", in(Deleting, time.Minute, func(w *world, _, _ *Node) { w.RaisedMin = 10 }), "n0 delete the VM"},
		{"the loop still has the raised minimum", in(Deleting, time.Minute, func(w *world, _, _ *Node) { w.RaisedMin = 11 }), ""},
		{"the new node dies", in(Deleting, time.Minute, func(w *world, _, _ *Node) { w.kill(time.Second, 10) }), "n0 Undoing cordon=false ReplacementStopped"},
		{"a pod arrives", in(Deleting, time.Minute, func(w *world, old, _ *Node) { w.run(old, 1) }), "n0 evict pods"},
		{"pods that cannot be read", in(Deleting, time.Minute, func(w *world, _, _ *Node) { w.WorkloadsErr = errors.New("forbidden") }), "n0" + isHeld},
		{"it is uncordoned", in(Deleting, time.Minute, func(_ *world, old, _ *Node) { old.Spec.Unschedulable = false }), "n0 cordon=true"},
		{"another VM has the name", in(Deleting, time.Minute, func(_ *world, old, _ *Node) { old.VM.UID, old.VM.Drift = "later", "" }), "n0 forgotten cordon=false"},
		{"the autoscaler is removing it", in(Deleting, time.Minute, func(_ *world, old, _ *Node) { old.Spec.Taints = tainted("ToBeDeletedByClusterAutoscaler") }), ""},
		{"a VM that is only missing", in(Deleting, time.Minute, func(_ *world, old, _ *Node) { old.VM.Phase = state.Missing }), ""},
		{"a VM that is gone", in(Deleting, time.Minute, func(_ *world, old, _ *Node) { old.VM.Phase = state.Gone }), "n0 delete the Node Replaced"},
		{"the new node dies while the delete is queued", in(Deleting, time.Minute, func(w *world, old, _ *Node) {
			old.VM.Phase = state.RemovalQueued
			w.kill(time.Second, 10)
		}), "n0 take the delete back"},
		{"a pod arrives then", in(Deleting, time.Minute, func(w *world, old, _ *Node) { old.VM.Phase = state.RemovalQueued; w.run(old, 1) }), "n0 take the delete back"},
		{"the minimum rises then", in(Deleting, time.Minute, func(w *world, old, _ *Node) { old.VM.Phase, w.Min = state.RemovalQueued, 11 }), "n0 take the delete back"},

		{"undoing drains the new node", in(Undoing, time.Minute, asItIs), "n10 Draining cordon=true ReplacementDraining"},
		{"once the old one is uncordoned", func(w *world) {
			in(Draining, time.Minute, asItIs)(w)
			w.moves[0].Phase = Undoing
		}, "n0 cordon=false"},
		{"unless it has long been in service", in(Undoing, time.Minute, func(_ *world, _, n *Node) { n.VM.Created = ago(3 * time.Hour) }), "n0 GivenUp"},
		{"unless the old node is dead", in(Undoing, time.Minute, func(w *world, _, _ *Node) { w.kill(time.Second, 0) }), "n0 GivenUp"},
		{"unless there is an outage", in(Undoing, time.Minute, func(w *world, _, _ *Node) { w.kill(time.Second, 1, 2, 3) }), "n0 GivenUp"},
		{"unless a pod keeps it", in(Undoing, time.Minute, func(w *world, _, n *Node) { w.run(n, 1, bare) }), "n0 GivenUp"},
		{"unless the minimum needs it", in(Undoing, time.Minute, func(w *world, _, _ *Node) { w.Min = 11 }), "n0 GivenUp"},
		{"unless a kubelet may have asked for it, and it has pods", in(Undoing, time.Minute, func(w *world, _, n *Node) {
			w.moves[0].Reason = Request
			w.run(n, 1)
		}), "n0 GivenUp"},
		{"undoing waits for a VM that may yet join", in(Undoing, time.Minute, unjoined), ""},
		{"and deletes one that has had its time", in(Undoing, 15*time.Minute, unjoined), "n0 delete the new VM"},
		{"or would outlast the undo", in(Undoing, 30*time.Minute, func(w *world, old, n *Node) {
			unjoined(w, old, n)
			w.group.JoinTimeout = 90 * time.Minute
		}), "n0 delete the new VM"},
		{"its pods are evicted", func(w *world) { w.surplus() }, "n10 evict pods"},
		{"until the old node dies", func(w *world) { w.surplus(); w.kill(time.Second, 0) }, "n10 Undoing cordon=false ReplacementGivenUp"},

		{"a removed record lifts its cordon", func(w *world) {
			w.Nodes[0].Spec.Unschedulable, w.Nodes[0].Annotations[string(kube.ForReplacement)] = true, "true"
		}, "n0 cordon=false"},
		{"and so does a pool that has left", in(Draining, time.Minute, func(_ *world, old, _ *Node) { old.Group = nil }), "n0 forgotten cordon=false"},
		{"but not one that is not listed yet", in(Draining, time.Minute, func(w *world, old, _ *Node) { old.Group, w.WatchedSince = nil, now; w.drift(1) }), ""},
	})
}

func TestAVMThatComesLateGetsItsWholeTimeToJoin(t *testing.T) {
	w := newWorld()
	w.Nodes[0].VM.Phase = state.Missing
	w.add(ago(time.Second)).Status.Conditions = nil
	w.record(w.Nodes[0], Move{Phase: Refilling, Reason: Drift, DeleteFirst: true, Since: ago(time.Hour), New: []NewNode{{Group: "g", Owed: true, After: ago(time.Hour)}}})
	if got := w.plan().Moves["n0"]; got.Phase != Refilling || got.New[0].VM != "n10" || !got.Since.Equal(now) {
		t.Errorf("got %+v, want a refill that awaits n10 from now on", got)
	}
}

func TestANodeThatIsBackLosesTheOutOfServiceTaint(t *testing.T) {
	w := newWorld()
	w.kill(time.Second, 1)
	for _, n := range w.Nodes[:2] {
		n.Spec.Taints = []corev1.Taint{kube.OutOfService}
	}
	if nodeEdits := w.plan().NodeEdits; len(nodeEdits) != 1 || nodeEdits[0].Node != w.Nodes[0] {
		t.Errorf("got %+v, want one mark, for the Node that is Ready", nodeEdits)
	}
}
