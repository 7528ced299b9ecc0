package plan

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azure/armerror"
	"github.com/azscaler/azscaler/internal/events"
	"github.com/azscaler/azscaler/internal/offering"
	"github.com/azscaler/azscaler/internal/packing"
	"github.com/azscaler/azscaler/internal/pool/state"
	"github.com/azscaler/azscaler/internal/workload"
)

const (
	// maxSuccessors is the most new nodes for one old one.
	maxSuccessors = 8
	// maxHosts bounds the existing Nodes whose free room one move counts on, since its record names them.
	maxHosts = 16
)

// purchase is where an old node's pods are to go.
type purchase struct {
	// groups has the group of each new node, and hosts the Nodes whose free room takes the rest.
	groups []*Group
	hosts  []string
}

// choose returns the new nodes for an old one's pods, or why there are none. Among the groups
// that serve, package offering chooses as it does for any other VM. These serve, in this order:
//
//  1. Those whose one node holds all the pods, and is no smaller than the old one, since pods use more than they ask for.
//     Where it is not certain that the pods fit, only these serve, and only in the old node's zone.
//  2. Those of which some nodes hold the pods, together with the free room of the nodes that stay.
//
// A pool that is being emptied buys in the others, and as little as it can.
func (p *chooser) choose(old *Node, pods []*workload.Pod, deleteFirst bool) (purchase, Wait) {
	p.buildModel()
	t := p.poolOf(old)
	groups, withRoom := t.Groups, sync.OnceValue(func() []*packing.Node { return p.nodesWithRoom(p.emptiest, []*Node{old}, pods) })
	var failure packing.Outcome
	try := func(g *Group, count int, others []*packing.Node) packing.Outcome {
		var onto []*packing.Node
		for range count {
			onto = append(onto, p.predict(g, old))
		}
		return p.place([]*Node{old}, pods, append(onto, others...)...)
	}
	alike := func(g *Group) (int, packing.Outcome) {
		if !atLeastAsLarge(g, old.Group) {
			return 0, packing.Outcome{}
		}
		outcome := try(g, 1, nil)
		if outcome.Answer == packing.Fits || (outcome.Answer == packing.Unknown && inZoneOf(g, old)) {
			return 1, outcome
		}
		return 0, outcome
	}
	enough := func(g *Group) (int, packing.Outcome) {
		for count := 1; count <= maxSuccessors; count++ {
			outcome := try(g, count, withRoom())
			if outcome.Answer == packing.Fits {
				return count, outcome
			}
			if failure.Pod == nil || (inZoneOf(g, old) && count == 1 && atLeastAsLarge(g, old.Group)) {
				failure = outcome
			}
			if outcome.On != nil || outcome.Pod.Refuses(p.predict(g, old).Node) != "" {
				break
			}
		}
		return 0, packing.Outcome{}
	}
	rules := []func(*Group) (int, packing.Outcome){alike, enough}
	if t.Retiring {
		if failure = try(nil, 0, withRoom()); failure.Answer == packing.Fits {
			return purchase{hosts: p.hostsOf(failure.On)}, Wait{}
		}
		groups = p.groupsBeside(t)
		slices.Reverse(rules)
	}
	wouldServe := map[*Group]bool{}
	for _, needs := range rules {
		purchases := map[*Group]purchase{}
		chosen := p.cheapest(groups, predecessor{old, deleteFirst}, func(g *Group) int {
			count, outcome := needs(g)
			purchases[g], wouldServe[g] = purchase{slices.Repeat([]*Group{g}, count), p.hostsOf(outcome.On)}, wouldServe[g] || count > 0
			return count
		})
		if chosen != nil {
			return purchases[chosen], Wait{}
		}
	}
	if i := slices.IndexFunc(groups, func(g *Group) bool { return wouldServe[g] }); i >= 0 {
		return purchase{}, waiting("no VM that holds its pods can be had: %s", p.whyShort(groups[i]))
	}
	if failure.Pod == nil {
		return purchase{}, waiting("its pool has no size that it can create")
	}
	return purchase{}, Wait{events.NoPlaceForPod, "pod " + failure.Pod.Name + " " + failure.Why}
}

// needsZone reports whether an old Node's pods might not fit a node like the group's in another of the pool's zones.
func (p *chooser) needsZone(g *Group, old *Node) bool {
	pods, tried := p.Workloads.Survey(p.now, old.Name, time.Time{}).ToMove(), map[string]bool{g.Offering.Zone: true}
	return slices.ContainsFunc(g.Pool.Groups, func(other *Group) bool {
		if tried[other.Offering.Zone] || !atLeastAsLarge(other, g) {
			return false
		}
		tried[other.Offering.Zone] = true
		return p.place([]*Node{old}, pods, p.predict(other, old)).Answer != packing.Fits
	})
}

// predecessor is the Node that a VM is bought for. The zero value is none.
type predecessor struct {
	*Node
	// goesFirst is set if its quota, and its place under the maximum, are free by then.
	goesFirst bool
}

// cheapest returns the group to buy from, or nil. needs says how many of a group's nodes
// would do, or zero.
func (p *chooser) cheapest(groups []*Group, old predecessor, needs func(*Group) int) *Group {
	groups = onOffer(groups)
	rows := make([]offering.Row, len(groups))
	for i, g := range groups {
		count, room := needs(g), p.roomIn(g, old)
		rows[i] = p.rowOf(g)
		rows[i].Hourly *= float64(max(1, count))
		rows[i].InZone -= p.leavingZone(g, old.Node)
		if rows[i].Room = room; count == 0 || count > room {
			rows[i].Room = 0
		}
	}
	if i := offering.Choose(rows); i >= 0 {
		return groups[i]
	}
	return nil
}

// onOffer returns the groups that can grow, including those that Azure is short of.
func onOffer(groups []*Group) []*Group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return g.Row == nil })
}

// leavingZone counts the VMs in a group's zone that make way, with old, which may be nil. The zones are balanced as they will be.
func (p *chooser) leavingZone(g *Group, old *Node) (n int) {
	inZone := func(vm state.VM) bool { return vm.InTarget() && vm.Zone != "" && vm.Zone == g.Row.Zone }
	for m := range p.movesIn(p.pools[g.Pool.ID]) {
		for _, other := range m.Old {
			if m.Phase.goesAhead() && inZone(p.vms[other.VM]) && (old == nil || other.Node != old.Name) {
				n++
			}
		}
	}
	if old != nil && old.Group.Pool == g.Pool && inZone(old.VM) {
		n++
	}
	return n
}

// roomIn is how many VMs a group can be asked for.
func (p *chooser) roomIn(g *Group, old predecessor) int {
	t, room := p.pools[g.Pool.ID], p.rowOf(g).Room
	left := t.left
	if left.VMs = t.Max - t.target; old.goesFirst {
		left.VMs = max(0, left.VMs)
		left = left.Plus(1, t.Allowance.Of(old.Group.ID))
		sameQuota := old.Group.Offering == g.Offering || old.Group.Offering.SharesQuota(g.Offering)
		if sameQuota && (g.Row.Shortage == nil || g.Row.Shortage.Cause == armerror.Quota) {
			room++
		}
	}
	if g.Err != nil || p.latelyShort(g) {
		return 0
	}
	return min(room, left.Room(t.Allowance.Of(g.ID)))
}

func (p *chooser) latelyShort(g *Group) bool {
	for m := range p.movesIn(p.pools[g.Pool.ID]) {
		if m.Setback == Shortage && !p.lapsed(m) && slices.ContainsFunc(m.New, func(added NewNode) bool { return added.Group == g.ID }) {
			return true
		}
	}
	return p.now.Sub(g.ShortAt) < shortagePause
}

func (p *chooser) whyShort(g *Group) string {
	if err := cmp.Or(g.Err, g.Row.Shortage, g.Failure); err != nil && (g.Err != nil || g.Row.Room == 0 || p.latelyShort(g)) {
		return "Azure refuses group " + g.ID + ": " + err.Code
	}
	if t := p.pools[g.Pool.ID]; t.left.Room(t.Allowance.Of(g.ID)) == 0 {
		return "the pool's limits leave no room for one more VM under " + t.left.Lacks(t.Allowance.Of(g.ID))
	}
	return "group " + g.ID + " has no room"
}

// rowOf is a group's row, with the VMs that this plan has ordered.
func (p *chooser) rowOf(g *Group) offering.Row {
	row := *g.Row
	for _, other := range p.ordered {
		if other == g || (other.Pool == g.Pool && g.Offering.SharesQuota(other.Offering)) {
			row.Room = max(0, row.Room-1)
		}
		if other.Pool == g.Pool && row.Zone != "" && row.Zone == other.Offering.Zone {
			row.InZone++
		}
	}
	return row
}

// substitute returns the group that was chosen for an owed node, or if that has no room the cheapest like it. It may be nil.
func (p *chooser) substitute(t *poolState, owed NewNode) *Group {
	was := p.groups[owed.Group]
	if was != nil && was.Row != nil && p.roomIn(was, predecessor{}) > 0 {
		return was
	}
	for _, anyZone := range []bool{false, !owed.Zonal} {
		like := p.cheapest(t.Groups, predecessor{}, func(g *Group) int {
			if was == nil || (atLeastAsLarge(g, was) && (anyZone || g.Offering.Zone == was.Offering.Zone)) {
				return 1
			}
			return 0
		})
		if like != nil {
			return like
		}
	}
	return nil
}

// groupsBeside returns the groups of the other pools.
func (p *chooser) groupsBeside(t *poolState) (groups []*Group) {
	for _, other := range p.Pools {
		if other != t.facts && p.detailed(p.pools[other.ID]) {
			groups = append(groups, other.Groups...)
		}
	}
	return groups
}

func inZoneOf(g *Group, old *Node) bool {
	return g.Offering.Zone == "" || g.Offering.Zone == old.VM.Zone
}

// atLeastAsLarge goes by the groups' templates.
func atLeastAsLarge(g, than *Group) bool {
	if g == than || g.Template == nil || than.Template == nil {
		return g == than
	}
	has, had := packing.ResourcesOf(g.Template.Status.Capacity), packing.ResourcesOf(than.Template.Status.Capacity)
	// The pool's entry decides these, and not the size.
	had.Pods = 0
	delete(had.Other, corev1.ResourceEphemeralStorage)
	return has.Lacks(had) == "" && g.Template.Labels[corev1.LabelArchStable] == than.Template.Labels[corev1.LabelArchStable]
}
