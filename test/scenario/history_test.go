package scenario

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/azscaler/azscaler/cloudprovider"
	"github.com/azscaler/azscaler/internal/azuresim"
)

var (
	histories = flag.Int("histories", 100, "how many random histories to run")
	firstSeed = flag.Int("seed", 0, "the seed of the first history")
)

const historyMin, historyMax, historySteps = 1, 8, 14

// TestRandomHistories interleaves autoscaler calls with everything that can go
// wrong. The seed fixes the kind, the switches and the steps; the order in
// which goroutines run at one instant is left to the scheduler.
func TestRandomHistories(t *testing.T) {
	t.Parallel()
	const lanes = 4
	for lane := range lanes {
		t.Run(fmt.Sprint("lane=", lane), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + lane; seed < *firstSeed+*histories; seed += lanes {
				name, k := "Parking", setKind(parking(0, "azscaler-max-parked", "3").ScaleSets[0])
				if i := seed % (len(kindNames) + 1); i < len(kindNames) {
					name, k = kindNames[i], kinds[kindNames[i]]
				}
				t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) { runHistory(t, k, seed) })
			}
		})
	}
}

// history is the model: what the autoscaler was told, against what Azure did.
type history struct {
	*world
	*rand.Rand
	spot, flexible, parks bool
	story                 []string
}

func runHistory(t *testing.T, k kind, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	s := k.setup(historyMin, historyMax)
	s.Seed, s.Latency, s.Switches = int64(seed), azuresim.Duration(100*time.Millisecond), switchesFrom(func() bool { return random.IntN(2) == 0 })
	s.Nodes = append(s.Nodes, "0:1:missing")
	s.config = map[string]any{"enableForceDelete": random.IntN(2) == 0}
	simulate(t, s, func(w *world) {
		h := &history{world: w, Rand: random}
		for _, set := range s.ScaleSets {
			h.spot, h.flexible, h.parks = set.Spot, set.Flexible, set.Tags != nil
		}
		h.restart()
		defer func() {
			if w.t.Failed() {
				w.t.Logf("switches: %+v\n%s", s.Switches, strings.Join(h.story, "\n"))
			}
		}()
		before := w.sim.ResourceIDs()
		w.grow(k.id, 3)
		time.Sleep(time.Duration(h.IntN(60)) * time.Second)
		for range historySteps {
			h.step()
			time.Sleep([]time.Duration{0, 0, time.Second, 3 * time.Second, 10 * time.Second, 30 * time.Second}[h.IntN(6)])
		}
		h.converge(before)
		h.checkRequests()
	})
}

func (h *history) restart() {
	if h.parks {
		h.withKubernetes()
	} else {
		h.world.restart()
	}
}

func (h *history) tell(format string, args ...any) {
	h.story = append(h.story, time.Now().Format("15:04:05.0 ")+fmt.Sprintf(format, args...))
}

func pick[T any](h *history, from ...T) (chosen T, ok bool) {
	if n := h.Int(); len(from) > 0 { // always drawn, so that the later steps stay the same
		return from[n%len(from)], true
	}
	return chosen, false
}

func (h *history) step() {
	steps := []func(){h.scaleUp, h.scaleUp, h.scaleUpInARace, h.scaleDown, h.scaleDown, h.withdraw, h.clearFailures, h.spoilCalls, h.spoilCalls, h.changeOutside, h.changeOutside, func() {
		h.tell("restart")
		h.restart()
	}}
	steps[h.IntN(len(steps))]()
}

// loop starts an autoscaler loop and checks what it sees. It returns nil while the group is not listed.
func (h *history) loop() cloudprovider.NodeGroup {
	err := h.refresh()
	groups := h.NodeGroups()
	if err != nil || len(groups) == 0 || groups[len(groups)-1].ID() == "missing" {
		return nil
	}
	synctest.Wait()
	start, g := time.Now(), groups[len(groups)-1]
	staying := slices.DeleteFunc(g.Nodes(), func(in cloudprovider.Instance) bool { return in.State == cloudprovider.InstanceDeleting })
	if target := g.TargetSize(); target < len(staying) {
		h.t.Errorf("the target %d is below the %d instances listed", target, len(staying))
	}
	for _, in := range failures(g) {
		if in.Error.Code == "" {
			h.t.Errorf("%s failed without a code", in.ID)
		}
		if slices.ContainsFunc(h.machines("workers"), func(m azuresim.Machine) bool {
			return m.ProviderID == in.ID && h.joined[m.VMID] && m.Power == "running"
		}) {
			h.t.Errorf("%s has a running node, and is reported as a failed creation", in.ID)
		}
	}
	if time.Since(start) > 0 {
		h.t.Error("a read waited for something")
	}
	return g
}

func (h *history) scaleUp() {
	delta, g := 1+h.IntN(3), h.loop()
	if g == nil {
		return
	}
	before := g.TargetSize()
	err := g.IncreaseSize(h.t.Context(), delta)
	h.tell("increase %d by %d: %v", before, delta, err)
	if (err == nil) != (before+delta <= historyMax) || (err == nil && g.TargetSize() != before+delta) {
		h.t.Errorf("increasing %d by %d gave %d and error %v", before, delta, g.TargetSize(), err)
	}
}

// scaleUpInARace has someone else grow a set just before the call, or just before the write.
func (h *history) scaleUpInARace() {
	var once sync.Once
	grow := func() {
		// A refusal, or a group that is no set, leaves an ordinary scale-up.
		once.Do(func() { _ = h.sim.Resize("workers", h.sim.Capacity("workers")+3) })
	}
	if h.IntN(2) == 0 {
		h.tell("an outside resize by 3")
		grow()
	} else {
		h.tell("an outside resize by 3 will come before the next write")
		h.wire.before.Store(new(func(r *http.Request) error {
			if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/workers") {
				grow()
			}
			return nil
		}))
	}
	h.scaleUp()
}

func (h *history) scaleDown() {
	count, offset, g := 1+h.IntN(3), h.IntN(3), h.loop()
	if g == nil {
		return
	}
	batch := slices.DeleteFunc(h.running("workers"), func(m azuresim.Machine) bool { return !h.HasInstance(nodeOf(m)) })
	batch = batch[min(offset, len(batch)/2):]
	batch = batch[:min(count, len(batch))]
	before, start := g.TargetSize(), time.Now()
	err := h.tryRemove(g, batch...)
	for _, m := range batch {
		h.tell("delete %s of %d: %v", m.Name, before, err)
	}
	want := before
	if err == nil {
		want -= len(batch)
	}
	if g.TargetSize() != want || (len(batch) > 0 && err == nil && want < historyMin) || time.Since(start) > 0 {
		h.t.Errorf("deleting %d of %d gave %d and error %v after %s", len(batch), before, g.TargetSize(), err, time.Since(start))
	}
}

func (h *history) withdraw() {
	if g := h.loop(); g != nil {
		h.tell("decrease %d: %v", g.TargetSize(), g.DecreaseTargetSize(h.t.Context(), -1))
	}
}

func (h *history) clearFailures() {
	if g := h.loop(); g != nil && len(failures(g)) > 0 {
		h.tell("delete %d failures: %v", len(failures(g)), h.removeInstances(g, failures(g)))
	}
}

func (h *history) spoilCalls() {
	write, _ := pick(h, "PATCH", "PUT", "POST", "DELETE")
	f, _ := pick(h,
		azuresim.Fault{Status: 429, RetryAfter: azuresim.Duration(time.Duration(5+h.IntN(60)) * time.Second)},
		azuresim.Fault{Status: 500}, azuresim.Fault{Drop: true}, azuresim.Fault{Method: "GET", Status: 503},
		azuresim.Fault{Method: write, Status: 504, Applied: true}, azuresim.Fault{Method: write, Drop: true, Applied: true},
		azuresim.Fault{Method: write, Async: true, Code: "InternalExecutionError"}, azuresim.Fault{Method: write, Status: 403},
	)
	f.Skip, f.Times = h.IntN(3), 1+h.IntN(5)
	h.tell("fault %+v", f)
	h.fault(f)
}

func (h *history) changeOutside() {
	vm, exists := pick(h, h.running("workers")...)
	isSet, n := h.sim.Capacity("workers") >= 0, h.IntN(3)
	switch h.IntN(9) {
	case 0, 1:
		// What someone else's scale-in leaves of a Flexible set is for sweep to find.
		if capacity := max(0, h.sim.Capacity("workers")+[]int{-1, 1, 3}[n]); isSet && (n > 0 || !h.flexible) {
			h.tell("resize to %d: %v", capacity, h.sim.Resize("workers", capacity))
		}
	case 2:
		if exists && h.spot {
			h.tell("evict %s: %v", vm.Name, h.sim.Evict(vm.ID))
		}
	case 3:
		h.tell("%d stale reads", n+1)
		h.sim.StaleReads(n + 1)
	case 4:
		h.tell("tokens expire")
		h.sim.ExpireTokens()
	case 5:
		code := []string{"AllocationFailed", "SkuNotAvailable", "VMExtensionProvisioningError"}[n]
		out := azuresim.StockOut{Code: code, LeaveVMs: h.IntN(2) == 0, Room: h.IntN(2)}
		h.tell("stock-out %+v", out)
		h.sim.SetStockOuts(out)
	case 6:
		h.tell("quota of %d cores", 4+4*n)
		h.sim.SetQuota("cores", 4+4*n)
		h.sim.SetQuota("lowPriorityCores", 4+4*n)
	case 7, 8:
		if exists && h.joined[vm.VMID] {
			h.tell("an update of %s fails", vm.Name)
			h.check(h.sim.SetState(vm.ID, "Failed", "VMExtensionProvisioningError", "running"))
		}
	}
}

// converge ends the faults. The target must then come to equal Azure's running
// VMs, and after a scale-down nothing may be left that no VM uses.
func (h *history) converge(before []string) {
	h.tell("the faults end")
	h.sim.ClearFaults()
	h.sim.SetStockOuts()
	h.sim.StaleReads(0)
	h.until("the target equals the running VMs", func(g cloudprovider.NodeGroup) bool {
		var unregistered []cloudprovider.Instance
		up, listed := 0, g.Nodes()
		for _, m := range h.machines("workers") {
			switch i := slices.IndexFunc(listed, func(in cloudprovider.Instance) bool { return in.ID == m.ProviderID }); {
			case strings.HasPrefix(m.Power, "deallocat") && m.Provisioning == "Succeeded" && i < 0: // parked or evicted
			case i < 0 || listed[i].State != cloudprovider.InstanceRunning || (m.Provisioning != "Succeeded" && m.Provisioning != "Failed"):
				up = -1000
			case h.joined[m.VMID] && m.Power == "running":
				up++
			case m.Provisioning == "Failed": // the autoscaler gives these up after the provision time
				unregistered = append(unregistered, listed[i])
			}
		}
		_ = h.removeInstances(g, append(unregistered, failures(g)...)) // it asks again in the next loop
		return len(listed) == up && g.TargetSize() == up
	})
	h.tell("shrinking to the minimum")
	h.until("nothing has leaked", func(g cloudprovider.NodeGroup) bool {
		// The minimum keeps one. Evicted VMs that stay deallocated are not azscaler's to delete.
		_ = h.removeInstances(g, failures(g))
		vms := h.machines("workers")
		for _, m := range vms {
			if h.joined[m.VMID] && m.Power == "running" && h.HasInstance(nodeOf(m)) {
				_ = h.tryRemove(g, m)
			}
		}
		return g.TargetSize() <= historyMin && len(h.leaks(before, vms)) == 0
	})
}

func (h *history) until(what string, holds func(cloudprovider.NodeGroup) bool) {
	for end := time.Now().Add(40 * time.Minute); !h.t.Failed(); time.Sleep(scanInterval) {
		if g := h.loop(); g != nil && holds(g) {
			return
		}
		if time.Now().After(end) {
			h.t.Fatalf("never true: %s\n%s", what, strings.Join(h.sim.ResourceIDs(), "\n"))
		}
	}
}

// leaks lists the new resources that no remaining VM uses, and the old ones that have gone.
func (h *history) leaks(before []string, vms []azuresim.Machine) []string {
	var used strings.Builder
	use := func(id string) string {
		body, _ := h.sim.Resource(id)
		return strings.ToLower(fmt.Sprint(body))
	}
	for _, m := range vms {
		if m.Provisioning == "Deleting" {
			return []string{m.ID}
		}
		used.WriteString(use(m.ID))
	}
	now := h.sim.ResourceIDs()
	added := without(now, before)
	for _, id := range added {
		if strings.Contains(id, "/networkInterfaces/") && strings.Contains(used.String(), strings.ToLower(id)) {
			used.WriteString(use(id))
		}
	}
	return append(without(before, now), slices.DeleteFunc(added, func(id string) bool {
		if body, _ := h.sim.Resource(id); strings.Contains(id, "/roleAssignments/") {
			properties, _ := body["properties"].(map[string]any)
			// One that azscaler was forbidden to remove is only reported.
			return strings.Contains(used.String(), fmt.Sprint(properties["principalId"])) || h.logged("may not remove", path.Base(id)) > 0
		}
		vm, _, _ := strings.Cut(id, "/extensions/")
		return slices.ContainsFunc([]string{" ", "]"}, func(end string) bool { return strings.Contains(used.String(), strings.ToLower(vm)+end) })
	})...)
}

func (h *history) checkRequests() {
	for _, c := range h.calls("DeleteInstances", "DeallocateInstances", "StartInstances", "DeleteMachines") {
		if strings.Contains(c.Body, "*") || !strings.Contains(c.Body, `["`) {
			h.t.Errorf("%s does not name each instance: %s", c.Op, cmp.Or(c.Body, "no body"))
		}
	}
}
