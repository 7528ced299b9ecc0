package azure

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/cloudprovider"
	"github.com/azscaler/azscaler/internal/group"
	"github.com/azscaler/azscaler/internal/roster"
)

// These hourly rates are near those of a general-purpose size. The expander
// uses a pod's price only to compare how well groups would be filled.
const (
	cpuRate    = 0.03
	memoryRate = 0.004 // for a GiB
	gpuRate    = 1.0
	// A pod without requests must not be free either.
	leastRate = 0.0001
	// unknownMarkup puts a group without a price behind every priced one of its
	// shape, and keeps unpriced groups in the order of their size.
	unknownMarkup = 20
)

type pricing struct{ roster *roster.Roster }

func (p pricing) NodePrice(node *corev1.Node, start, end time.Time) (float64, error) {
	if node == nil {
		return 0, errors.New("the node is nil")
	}
	p.roster.UsePrices()
	e := p.groupOf(node)
	if e == nil {
		return 0, fmt.Errorf("the group of node %q: %w", node.Name, cloudprovider.ErrNotFound)
	}
	hourly := p.roster.Hourly(e)
	if hourly == 0 {
		// An error would rule the group out, and in an outage every group.
		hourly = 1000
		if template, err := p.roster.Template(e); err == nil {
			hourly = unknownMarkup * rate(template.Node.Status.Capacity)
		}
		if spec, _ := e.Describe(); spec.Spot {
			hourly /= 2
		}
	}
	return hourly * end.Sub(start).Hours(), nil
}

// groupOf goes by name for a simulated node, which is its group's ID between a
// prefix and some suffixes.
func (p pricing) groupOf(node *corev1.Node) *roster.Entry {
	name, simulated := strings.CutPrefix(node.Name, group.TemplatePrefix)
	for simulated && strings.Contains(name, "-") {
		name = name[:strings.LastIndexByte(name, '-')]
		if e := p.roster.Find(name); e != nil {
			return e
		}
	}
	if _, g, _ := p.roster.Fleet.Lookup(node); g != nil {
		return p.roster.Find(g.ID())
	}
	// It may be a template straight from TemplateNodeInfo.
	for _, l := range p.roster.Managed() {
		if template, err := p.roster.Template(l.Entry); err == nil && template.Node.Name == node.Name {
			return l.Entry
		}
	}
	return nil
}

func (p pricing) PodPrice(pod *corev1.Pod, start, end time.Time) (float64, error) {
	if pod == nil {
		return 0, errors.New("the pod is nil")
	}
	hourly := 0.0
	for _, container := range pod.Spec.Containers {
		hourly += rate(container.Resources.Requests)
	}
	return max(hourly, leastRate) * end.Sub(start).Hours(), nil
}

func rate(resources corev1.ResourceList) float64 {
	total := cpuRate*resources.Cpu().AsApproximateFloat64() + memoryRate*resources.Memory().AsApproximateFloat64()/(1<<30)
	for name, amount := range resources {
		if strings.HasSuffix(string(name), "/gpu") {
			total += gpuRate * amount.AsApproximateFloat64()
		}
	}
	return total
}
