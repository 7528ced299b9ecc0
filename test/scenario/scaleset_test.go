package scenario

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/azscaler/azscaler/cloudprovider"
	"github.com/azscaler/azscaler/internal/azuresim"
)

func workers(capacity int) setup { return sets(azuresim.ScaleSet{Name: "workers", Capacity: capacity}) }

func TestNothingIsWrittenWhileTheSizeIsUnknown(t *testing.T) {
	s := workers(200)
	s.Faults = []azuresim.Fault{{Method: "GET", Status: 429, RetryAfter: azuresim.Duration(20 * time.Second)}}
	simulate(t, s, func(w *world) {
		w.run(2 * time.Minute)
		w.wantError(w.refresh(), cloudprovider.ErrNotReady)
		_, err := w.NodeGroup("workers")
		w.wantError(err, cloudprovider.ErrNotReady)
		equal(w, "writes", len(w.writes()), 0)
		w.sim.ClearFaults()
		w.grow("workers", 4)
		w.settles("workers", 204)
	})
}

func TestFailedDeletesDoNotLowerTheNextWrite(t *testing.T) {
	t.Parallel()
	bothWays(t, workers(86), func(w *world) {
		w.fault(azuresim.Fault{Method: "POST", Async: true, Code: "InternalExecutionError"})
		w.remove("workers", w.machines("workers")[:38]...)
		w.run(time.Minute)
		w.grow("workers", 5)
		w.run(5 * time.Minute)
		equal(w, "capacity", w.sim.Capacity("workers"), 91)
		w.settles("workers", 91)
	})
}

func TestAMisreportedCapacityIsNotBelieved(t *testing.T) {
	t.Parallel()
	for name, capacity := range map[string]*int{"zero": new(0), "omitted": nil} {
		t.Run(name, func(t *testing.T) {
			simulate(t, workers(90), func(w *world) {
				w.group("workers")
				w.sim.MisreportCapacity("workers", capacity, 3)
				w.run(time.Minute)
				equal(w, "the target", w.group("workers").TargetSize(), 90)
				w.grow("workers", 1)
				w.settles("workers", 91)
			})
		})
	}
}

func TestGrowthBuildsOnAnOutsideChange(t *testing.T) {
	bothWays(t, workers(10), func(w *world) {
		g := w.group("workers")
		w.check(w.sim.Resize("workers", 15))
		// A second change falls between the reading and the write.
		var once sync.Once
		w.wire.before.Store(new(func(r *http.Request) (err error) {
			if r.Method == http.MethodPatch {
				once.Do(func() { err = w.sim.Resize("workers", 20) })
			}
			return err
		}))
		w.check(g.IncreaseSize(w.t.Context(), 2))
		w.within(time.Minute, "capacity is 22", func() bool { return len(failures(g)) > 0 || w.sim.Capacity("workers") == 22 })
		w.settles("workers", 22)
		writes := w.writes()
		if len(writes) != 2 || writes[0].Status != http.StatusPreconditionFailed || writes[1].Body != `{"sku":{"capacity":22}}` {
			w.t.Errorf("want a refused write and then one of the capacity alone, got %+v", writes)
		}
	})
}

func TestAnOutsideResizeIsNoticedWithinAMinute(t *testing.T) {
	bothWays(t, workers(3), func(w *world) {
		g := w.group("workers")
		for _, capacity := range []int{10, 4} {
			w.run(7 * time.Minute)
			w.check(w.sim.Resize("workers", capacity))
			w.within(time.Minute, fmt.Sprint("the target is ", capacity), func() bool { return g.TargetSize() == capacity })
		}
	})
}

func TestRetryAfterHoldsForEverySet(t *testing.T) {
	var all []azuresim.ScaleSet
	for i := range 10 {
		all = append(all, azuresim.ScaleSet{Name: fmt.Sprint("set", i), Capacity: 2, Spot: true})
	}
	simulate(t, sets(all...), func(w *world) {
		w.group("set9")
		w.fault(azuresim.Fault{Path: "/virtualMachines$", Times: 1, Status: 429, RetryAfter: azuresim.Duration(300 * time.Second)})
		w.run(290 * time.Second)
		for _, m := range w.sim.Machines() {
			equal(w, "the group of "+m.Name, w.NodeGroupForNode(nodeOf(m)).ID(), m.Group)
		}
		w.run(3 * time.Minute)
		lists := w.calls("ListInstances")
		throttled := lists[slices.IndexFunc(lists, func(c azuresim.Call) bool { return c.Status == 429 })].Time
		resumed := 0
		for _, c := range lists {
			if since := c.Time.Sub(throttled); since > 0 && since < 300*time.Second {
				w.t.Errorf("%s was listed %s after the 429", c.Path, since)
			} else if since > 0 {
				resumed++
			}
		}
		equal(w, "every set is listed again", resumed >= 10, true)
	})
}

func TestSingleDeletesAreMerged(t *testing.T) {
	t.Parallel()
	bothWays(t, sets(azuresim.ScaleSet{Name: "workers", Capacity: 100, Spot: true}), func(w *world) {
		g, start := w.group("workers"), time.Now()
		var all sync.WaitGroup
		for i, m := range w.machines("workers") {
			w.named[m.VMID] = true
			all.Go(func() {
				time.Sleep(time.Duration(i) * 300 * time.Millisecond)
				if err := g.DeleteNodes(w.t.Context(), nodes(m)); err != nil {
					w.t.Error(err)
				}
			})
		}
		all.Wait()
		w.settles("workers", 0)
		deletes, ids := w.calls("DeleteInstances"), 0
		for _, c := range deletes {
			ids += strings.Count(c.Body, ",") + 1
		}
		if last := deletes[len(deletes)-1].Time.Sub(start); len(deletes) > 5 || ids != 100 || last > time.Minute || w.sim.Capacity("workers") != 0 {
			w.t.Errorf("%d requests named %d instances, the last after %s", len(deletes), ids, last)
		}
	})
}

func TestAStuckDeleteDoesNotBlockGrowth(t *testing.T) {
	t.Parallel()
	simulate(t, workers(50), func(w *world) {
		for _, m := range w.machines("workers")[:3] {
			w.check(w.sim.SetState(m.ID, "Deleting", "", "running"))
		}
		w.grow("workers", 200)
		w.run(scanInterval)
		equal(w, "writes in the first loop", len(w.writes()), 1)
		w.restart()
		w.run(10 * time.Minute)
		// Whether Azure's capacity counts the three is unconfirmed, so it may overshoot by them.
		if usable := len(w.running("workers")); usable < 247 || usable > 250 || w.group("workers").TargetSize() != usable {
			w.t.Errorf("%d usable machines and a target of %d, want 247", usable, w.group("workers").TargetSize())
		}
		equal(w, "writes in all", len(w.writes()), 1)
	})
}

func TestForceDeletionFallsBack(t *testing.T) {
	s := workers(2)
	s.config = map[string]any{"enableForceDelete": true}
	bothWays(t, s, func(w *world) {
		w.remove("workers", w.machines("workers")[0])
		w.settles("workers", 1)
		deletes := w.calls("DeleteInstances")
		equal(w, "the first request forces", strings.Contains(deletes[0].Query, "forceDeletion=true"), true)
		if deletes[0].Status == http.StatusConflict {
			equal(w, "the second does not", strings.Contains(deletes[1].Query, "forceDeletion=false"), true)
		}
	})
}

func TestDecreaseWithdrawsOnlyWhatHasNotArrived(t *testing.T) {
	simulate(t, workers(2), func(w *world) {
		g := w.group("workers")
		w.fault(azuresim.Fault{Method: "PATCH", Times: 1, Status: 429, RetryAfter: azuresim.Duration(time.Minute)})
		w.grow("workers", 3)
		w.run(scanInterval)
		w.check(g.DecreaseTargetSize(w.t.Context(), -4))
		w.run(5 * time.Minute)
		equal(w, "the target", g.TargetSize(), 2)
		equal(w, "writes", len(w.writes()), 1)
	})
}

func TestOnlyAVMThatNeverCameUpIsAFailedCreation(t *testing.T) {
	for _, flexible := range []bool{false, true} {
		bothWays(t, sets(azuresim.ScaleSet{Name: "workers", Capacity: 5, Flexible: flexible}), func(w *world) {
			vms := w.machines("workers")
			for i, state := range [][3]string{
				{"Failed", "AllocationFailed", ""},
				{"Failed", "VMExtensionProvisioningError", "running"},
				{"Failed", "VMExtensionProvisioningError", "stopped"},
				{"Succeeded", "", "deallocated"},
				{"Deleting", "", "running"},
			} {
				w.check(w.sim.SetState(vms[i].ID, state[0], state[1], state[2]))
			}
			g := w.group("workers")
			if failed := failures(g); len(failed) != 1 || failed[0].ID != vms[0].ProviderID || failed[0].Error.Code != "AllocationFailed" {
				w.t.Errorf("the failed creations are %v, want only %s", failed, vms[0].Name)
			}
			equal(w, "the target", g.TargetSize(), 4)
		})
	}
}

func TestAResizeFromBeforeARestartStillReportsItsFailure(t *testing.T) {
	s := workers(0)
	s.StockOuts, s.Timing.Fail = []azuresim.StockOut{{}}, azuresim.Duration(3*time.Minute)
	bothWays(t, s, func(w *world) {
		w.grow("workers", 3)
		w.run(2 * scanInterval)
		w.restart()
		g := w.group("workers")
		w.within(4*time.Minute, "three failures", func() bool { return len(failures(g)) == 3 })
	})
}
