package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/azscaler/azscaler/internal/events"
	"github.com/azscaler/azscaler/internal/kube"
	"github.com/azscaler/azscaler/internal/pool/state"
)

const (
	// surplusAge is the age from which a new VM is an ordinary node, which an undo leaves alone.
	surplusAge = 2 * time.Hour
	// longestJoinWait is half of an undo's time, which leaves the other half to delete a VM that never joins.
	longestJoinWait = firstPause / 2
)

// undo gives a move up.
func (p *executor) undo(w work, setback Setback, cause string) {
	if w.Reason == Saving {
		p.dropSaving(w, setback, cause)
		return
	}
	event := normal(events.ReplacementPostponed, "Keeping the node for now, because %s", cause)
	switch setback {
	case NodeFailed:
		event = warning(events.ReplacementGivenUp, "Keeping the node, because %s", cause)
	case PoolFailed:
		event = warning(events.ReplacementStopped, "Keeping the node and starting no other replacement, because %s", cause)
		if len(w.old) == 0 {
			event.Message = "Starting no other replacement, because " + cause
		}
	}
	// A move that has deleted nothing has cost no node.
	w.DeleteFirst = w.DeleteFirst && (len(w.old) == 0 || w.Reason == Repair)
	p.enter(w.setBack(setback, cause), Undoing, event)
}

// undoing removes the new VMs, so that spare ones do not pile up.
func (p *executor) undoing(w work) {
	// Lifting a cordon can fail. Until it has gone the move keeps its place under maxUnavailable, and cordons no other Node.
	if slices.ContainsFunc(w.old, func(n *Node) bool { return kube.CordonedBy(n.Node, kube.ForReplacement) }) && p.elapsed(w.Since) < firstPause {
		return
	}
	done := true
	for i := range w.New {
		done = (w.Reason == Repair || p.elapsed(w.Since) >= firstPause || p.takeBack(w, i)) && done
	}
	if done {
		w.Phase = GivenUp // Since stays, so that a request made meanwhile counts as a new one
		p.write(w.Move)
	}
}

// takeBack reports whether nothing more is to be done about one new node.
func (p *executor) takeBack(w work, i int) (done bool) {
	added := w.New[i]
	vm, n := p.vms[added.VM], p.byVM[added.VM]
	g := cmp.Or(p.groups[vm.Group], p.groups[added.Group])
	switch {
	case g == nil || added.Owed:
		return true
	case added.VM == "":
		// Long after the failure, or after a refusal, a new VM is more likely one that someone else needs.
		expected := p.now.Sub(w.Since) < g.JoinTimeout && !w.DeleteFirst && (w.Setback != Shortage || (len(w.New) > 1 && !p.wasRefused(g)))
		return !expected || (!p.claim(w, i, state.VM.InTarget) && g.Requested == 0)
	case !vm.Exists(), p.now.Sub(vm.Created) >= surplusAge:
		return true
	case n == nil && vm.Live() && p.now.Sub(vm.Created) < min(g.JoinTimeout, longestJoinWait):
		// Wait for it to join, so that it can be cordoned. Deleted now, it could still register and take pods.
	case n == nil && (vm.InTarget() || unaccepted(vm)):
		p.step(Step{Node: p.byName[w.Key()], Action: DeleteUnjoined, Group: g, VM: vm})
	case unaccepted(vm) && !p.latest(n).Phase.active():
		p.step(Step{Action: RetainVM, Group: g, VM: vm}) // it has joined after all
	case !vm.InTarget():
		return p.now.Sub(w.Since) >= slowDeleteTime
	case p.latest(n).Phase.active(), kube.BeingRemoved(n.Node):
	default:
		return p.removeSurplus(w, n)
	}
	return false
}

// removeSurplus drains a new Node to delete it. It reports whether the Node stays instead.
func (p *executor) removeSurplus(w work, n *Node) (stays bool) {
	t := p.poolOf(n)
	if p.latest(n).Phase == GivenUp || protection(n) != "" || p.whyNeeded(n, w.Key()) != "" || !t.mayLose(1+p.leaving(t), false) {
		return true
	}
	if !p.detailsOrWait(n) {
		return false
	}
	pods := p.Workloads.Survey(p.now, n.Name, time.Time{})
	// A kubelet can make and withdraw a request, and must not have another Node's pods evicted that way.
	// After a saving, the next search decides which pods are worth moving.
	if pods.Blocker != "" || (len(pods.Evictable) > 0 && (w.Reason == Request || w.Reason == Saving || p.whyPausedOrClosed(t) != "")) {
		return true
	}
	m := Move{Pool: t.ID, Reason: Surplus, Old: []OldNode{{n.Name, n.VM.UID}}, Model: t.Model, For: w.Key(), DrainedSince: p.now}
	p.enter(m, Draining, normal(events.ReplacementDraining, "Draining the node to delete it, because it will not replace Node %s after all", w.Key()))
	return false
}

// whyNeeded says why a surplus Node must stay, or is empty. It takes the name of the one that it was to replace, if any.
func (p *executor) whyNeeded(added *Node, oldName string) string {
	switch old := p.byName[oldName]; {
	case oldName == "":
		return p.outage(added)
	case old == nil || old.Group == nil || !old.VM.InTarget() || kube.BeingRemoved(old.Node):
		return "the node that it was to replace is no longer there to stay"
	case kube.Ready(added.Node) && (!kube.Ready(old.Node) || cordonedByOthers(old) || kube.NoticeOf(old.Node).Type != ""):
		return "it is healthier than Node " + old.Name
	default:
		return cmp.Or(p.outage(added), p.outage(old))
	}
}

func (p *executor) wasRefused(g *Group) bool {
	return g.HeldBack != nil || p.now.Sub(g.ShortAt) < shortagePause
}

// dropSaving gives a saving up. It never stops the pool, since no node has to go, and the next search comes later instead.
func (p *executor) dropSaving(w work, setback Setback, cause string) {
	boughtInVain := setback == Shortage && slices.ContainsFunc(w.New, func(added NewNode) bool {
		return p.groups[added.Group] != nil && !p.wasRefused(p.groups[added.Group])
	})
	if setback == NodeFailed || setback == PoolFailed || boughtInVain {
		w.pool.Savings.Misses = w.pool.Savings.Misses.add(p.now)
	}
	if setback != Shortage {
		setback = Postponed
	}
	// New nodes that have taken pods stay, and the next search makes the best of all.
	phase := Undoing
	if w.Phase.drains() {
		phase = GivenUp
	}
	p.enter(w.setBack(setback, cause), phase, normal(events.ConsolidationDropped, "Keeping the node, because %s", cause))
}
