package roster

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/azscaler/azscaler/internal/kube"
)

const (
	protectPeriod = 5 * time.Second
	// protectionAge is well below the ten minutes for which the autoscaler
	// watches an unneeded node before it drains it.
	protectionAge = 2 * time.Minute
)

// followProtection keeps the autoscaler from draining protected instances.
// Protection leaves no trace in the set, so a set is read more often while the
// autoscaler eyes one of its nodes, or while one is protected.
func (r *Roster) followProtection(ctx context.Context) {
	for _, node := range r.nodes.All() {
		m, g, staying := r.Fleet.Lookup(node)
		if !staying {
			continue
		}
		if m.Protected || kube.Candidate(node) {
			g.InvalidateAfter(protectionAge)
		}
		if err := r.nodes.SetProtected(ctx, node, m.Protected); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot follow instance protection")
		}
	}
}
