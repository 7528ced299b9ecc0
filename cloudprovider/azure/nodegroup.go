package azure

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/cloudprovider"
	"github.com/azscaler/azscaler/internal/group"
	"github.com/azscaler/azscaler/internal/roster"
)

// nodeGroup is a group with the limits that it had at one Refresh.
type nodeGroup struct {
	provider *Provider
	listing  roster.Listing
	debug    string
}

func (g *nodeGroup) ID() string                      { return g.listing.ID() }
func (g *nodeGroup) MinSize() int                    { return g.listing.Min }
func (g *nodeGroup) MaxSize() int                    { return g.listing.Max }
func (g *nodeGroup) Debug() string                   { return g.debug }
func (g *nodeGroup) TargetSize() int                 { return g.listing.TargetSize() }
func (g *nodeGroup) Nodes() []cloudprovider.Instance { return g.listing.Nodes() }

func (g *nodeGroup) IncreaseSize(_ context.Context, delta int) error {
	if err := g.checkManaged(); err != nil {
		return err
	}
	total := 0
	for _, other := range g.provider.published.Load().list {
		total += other.TargetSize()
	}
	if delta > roster.MaxMachines-total {
		return fmt.Errorf("%w: group %s: %d more than the present %d in all groups would pass the limit of %d machines", cloudprovider.ErrRefused, g.ID(), delta, total, roster.MaxMachines)
	}
	return g.listing.IncreaseSize(delta)
}

func (g *nodeGroup) DecreaseTargetSize(_ context.Context, delta int) error {
	return g.listing.DecreaseTargetSize(delta)
}

func (g *nodeGroup) DeleteNodes(ctx context.Context, nodes []*corev1.Node) error {
	if err := g.checkManaged(); err != nil {
		return err
	}
	// A server that started in the middle of a loop has not been shown the
	// Nodes, and so cannot tell whether an instance really lacks one.
	if !g.provider.refreshed.Load() && slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return n != nil && group.IsStandIn(n) }) {
		return fmt.Errorf("%w: group %s deletes no unregistered or failed instance before the first Refresh", cloudprovider.ErrNotReady, g.ID())
	}
	return g.listing.DeleteNodes(ctx, nodes)
}

// checkManaged also wakes a standby, which has to follow the change through.
func (g *nodeGroup) checkManaged() error {
	g.provider.roster.Wake()
	if now := g.provider.published.Load().byID[g.ID()]; now == nil || now.listing.Retired {
		return fmt.Errorf("%w: discovery no longer selects group %s", cloudprovider.ErrRefused, g.ID())
	}
	return nil
}

func (g *nodeGroup) TemplateNodeInfo() (*corev1.Node, error) {
	template, err := g.provider.roster.Template(g.listing.Entry)
	if err != nil {
		return nil, err
	}
	return template.Node, nil
}

func (g *nodeGroup) GetOptions(defaults cloudprovider.AutoscalingOptions) *cloudprovider.AutoscalingOptions {
	return g.listing.Options().Apply(defaults)
}
