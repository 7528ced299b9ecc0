package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/azscaler/azscaler/internal/events"
	"github.com/azscaler/azscaler/internal/pool/state"
)

// restorePause is the time between two tries to bring a pool back to its minimum.
const restorePause = 10 * time.Minute

// refillRepair adds the VM of a repair, unless the autoscaler already has. The move does not wait for it.
func (p *executor) refillRepair(w work) {
	t := w.pool
	if !p.detailed(t) && p.WorkloadsErr == nil {
		return
	}
	switch g := p.substitute(t, w.New[0]); {
	case g == nil || t.target >= t.Max:
		w.New[0].Owed = false
	case t.target >= t.Min && t.addedByOthers(w.DiedAt) > 0:
		w.New[0].Owed, t.Added = false, append(slices.Clip(t.Added), p.now)
		p.step(Step{Action: CountVM, Group: g})
		p.tell(w.Move, normal(events.ReplacementAdding, "Adding no VM, because the autoscaler already has"))
	default:
		w.New[0], t.Added = p.order(g, "in place of the dead Node "+w.Key(), events.Event{}), append(slices.Clip(t.Added), p.now)
		p.tell(w.Move, normal(events.ReplacementAdding, "Adding a VM in place of the dead one"))
	}
	p.write(w.Move)
}

// addedByOthers counts the VMs ordered since a time that no move accounts for.
func (t *poolState) addedByOthers(since time.Time) (n int) {
	for _, g := range t.Groups {
		n += g.Requested
		for _, vm := range g.VMs {
			if vm.InTarget() && vm.Created.After(since) {
				n++
			}
		}
	}
	for _, at := range t.Added {
		if at.After(since) {
			n--
		}
	}
	return n
}

// refilling holds a move's place in the budget until its new nodes work, so that a broken image costs one node and not the pool.
func (p *executor) refilling(w work, waitsForNode bool) {
	if !p.detailed(w.pool) && p.WorkloadsErr == nil {
		return
	}
	ready := 0
	for i, added := range w.New {
		if added.Owed {
			p.orderOwed(w, i)
			return
		}
		switch a := p.await(w, i); {
		case a.node != nil:
			ready++
		case a.cause == "":
		case a.setback == PoolFailed || a.setback == NodeFailed:
			p.undo(w, PoolFailed, a.cause)
			return
		default:
			// The pods wait for it, so another offering is tried at once. The autoscaler deletes a VM that has failed.
			w.New[i] = NewNode{Group: added.Group, Zonal: added.Zonal, Owed: true, After: w.pool.lastCreated()}
			p.write(w.Move)
			return
		}
	}
	if ready == len(w.New) && (!waitsForNode || p.now.Sub(w.Since) >= slowDeleteTime) {
		p.forget(w.Move)
	}
}

func (p *executor) orderOwed(w work, i int) {
	t := w.pool
	requested := slices.ContainsFunc(t.Groups, func(g *Group) bool { return g.Requested > len(p.awaitedIn(g)) })
	w.New[i].Owed = false
	wanted, hasRoom := w.New[i], t.target < t.Max
	// A VM that has failed counts against the limits until it is deleted.
	if offered := onOffer(t.Groups); len(offered) > 0 && t.live == t.target && p.elapsed(w.Since) >= settleTime {
		allowed := slices.DeleteFunc(offered, t.limitsForbid)
		wanted, hasRoom = p.settleFor(wanted, allowed), hasRoom && len(allowed) > 0
	}
	switch g := p.substitute(t, wanted); {
	case p.claim(w, i, func(vm state.VM) bool { return vm.Phase == state.Creating || vm.Phase == state.Running }):
		p.enter(w.Move, Refilling, events.Event{}) // its time to join starts now
	case g != nil && !requested && hasRoom:
		added := p.order(g, "in place of Node "+w.Key(), events.Event{})
		w.New[i].Group, w.New[i].Zonal, w.New[i].After = added.Group, wanted.Zonal, added.After
		p.enter(w.Move, Refilling, normal(events.ReplacementAdding, "Adding a VM in place of Node %s", w.Key()))
	case !hasRoom && !requested && t.live == t.target:
		// The maximum or the limits were lowered, or other moves have claimed the VMs that the autoscaler added.
		p.tell(w.Move, normal(events.ReplacementAdding, "Adding no VM in place of Node %s, because the pool's maximum or limits leave no room", w.Key()))
		p.forget(w.Move)
	default:
		t.wait = cmp.Or(t.wait, "no VM can be had in place of Node "+w.Key())
	}
}

// restoreMinimum makes up for a repair whose VM was never added, because Azure
// refused it or the server was killed. The dead Node and its move are gone by
// then, and the autoscaler adds nothing for a minimum alone.
func (p *executor) restoreMinimum(t *poolState) {
	lately := slices.ContainsFunc(t.Added, func(at time.Time) bool { return p.now.Sub(at) < restorePause })
	if t.Disruption.RepairAfter == 0 || t.target != t.Min-1 || lately || p.now.Sub(p.WatchedSince) < listingLag {
		return
	}
	for m := range p.movesIn(t) {
		if m.Phase.active() && !p.onlyAzureIsLeft(m) {
			return
		}
	}
	if p.detailed(t); t.Detailed {
		if g := p.cheapest(t.Groups, predecessor{}, func(*Group) int { return 1 }); g != nil {
			p.order(g, "for the minimum, after a repair", normal(events.ReplacementAdding, "Adding a VM, because the group is one below its minimum of %d", t.Min))
		}
	}
}
