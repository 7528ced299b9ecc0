package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/kube"
	"github.com/azscaler/azscaler/internal/packing"
)

// settleTime is how long a refill waits before it settles for less than it planned. By then a
// new server has its sizes and prices, and the autoscaler has bought for any pods that wait.
const settleTime = 10 * time.Minute

// limitsForbid reports whether the pool's limits leave no room for a VM of an offered group. A price that is only estimated forbids nothing for good.
func (t *poolState) limitsForbid(g *Group) bool {
	each := t.Allowance.Of(g.ID)
	if !g.Row.Priced {
		each.Hourly = 0
	}
	return t.left.Room(each) == 0
}

// settleFor returns the node to order. It keeps the planned size if an allowed group is at least as large, even one that
// Azure is short of. Otherwise it takes the allowed size that is closest. It clears Zonal if no allowed group is in the zone.
func (p *executor) settleFor(owed NewNode, allowed []*Group) NewNode {
	was := p.groups[owed.Group]
	if was == nil || len(allowed) == 0 {
		return owed
	}
	inZone := func(g *Group) bool { return g.Offering.Zone == was.Offering.Zone }
	if owed.Zonal = owed.Zonal && slices.ContainsFunc(allowed, inZone); owed.Zonal {
		allowed = preferring(allowed, inZone)
	}
	if slices.ContainsFunc(allowed, func(g *Group) bool { return atLeastAsLarge(g, was) }) {
		return owed
	}
	allowed = preferring(allowed, func(g *Group) bool { return sameHardware(g.Template, was.Template) })
	distance := func(g *Group) int64 {
		larger := weightOf(g.Template) - weightOf(was.Template)
		return max(larger, -larger)
	}
	owed.Group = slices.MinFunc(allowed, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a.Row.Hourly, b.Row.Hourly))
	}).ID
	return owed
}

// preferring returns the groups that match, or all if none does.
func preferring(groups []*Group, matches func(*Group) bool) []*Group {
	if !slices.ContainsFunc(groups, matches) {
		return groups
	}
	return slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !matches(g) })
}

// sameHardware compares the architecture and the kinds of device of two templates, either of which may be nil.
func sameHardware(a, b *corev1.Node) bool {
	return a != nil && b != nil && a.Labels[corev1.LabelArchStable] == b.Labels[corev1.LabelArchStable] && slices.Equal(kube.Devices(a), kube.Devices(b))
}

func weightOf(template *corev1.Node) int64 {
	return packing.ResourcesOf(cmp.Or(template, &corev1.Node{}).Status.Capacity).Weight()
}
