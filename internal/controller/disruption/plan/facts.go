package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azure/armerror"
	"github.com/azscaler/azscaler/internal/config/tags"
	"github.com/azscaler/azscaler/internal/offering"
	"github.com/azscaler/azscaler/internal/pool/state"
	"github.com/azscaler/azscaler/internal/workload"
)

// Facts are the whole cluster at one moment.
type Facts struct {
	// Pools are those whose nodes can be replaced.
	Pools []*Pool
	// Nodes are all of the cluster's, in order.
	Nodes []*Node
	Moves []Move
	// WatchedSince is when this process became the active replica.
	WatchedSince time.Time
	// Room is how many more moves can be stored.
	Room int
	// Workloads is nil until a plan has asked for details, and if they cannot be read, which WorkloadsErr explains.
	Workloads    *workload.Snapshot
	WorkloadsErr error
}

// Pool is a scale set or a declared pool.
type Pool struct {
	// ID is unique, and Name is what users call it.
	ID, Name string
	Groups   []*Group
	tags.Settings
	Min, Max int
	// Declared is set for a pool of the pool file, ByOffering if each of its groups is one offering, and Retiring if it is to be emptied.
	Declared, ByOffering, Retiring bool
	// Model changes with what its next VM is made from. Revision is a declared pool's key of that name.
	Model, Revision string
	// Hold says what keeps its healthy nodes from being replaced for now, beside its own settings.
	Hold string
	// DriftUnknown is set while it cannot be told which of its nodes have drifted.
	DriftUnknown bool
	// RaisedMin is the raised minimum under which the autoscaler's present loop runs.
	RaisedMin int
	// Added holds when a repair lately added a VM, or took one of the autoscaler's for its own.
	Added []time.Time
	// RolledAt is when a healthy node was last being replaced.
	RolledAt time.Time
	Savings  SavingsHistory
	// Detailed is set once it has its Allowance, which may be nil, and its groups their details.
	Detailed  bool
	Allowance *state.Allowance
}

// Group is one node group of a pool.
type Group struct {
	ID   string
	Pool *Pool
	// Priority is empty for a scale set.
	Priority offering.Priority
	VMs      []state.VM
	state.Status
	JoinTimeout time.Duration
	// Failure is why a VM last could not be had, FailedAt when, and ShortAt when that was for want of room.
	Failure           *armerror.Error
	FailedAt, ShortAt time.Time
	// EvictedAt is when Azure last took one of its Spot VMs back.
	EvictedAt time.Time
	Details
}

// Details cost more to gather, and are there only for a pool that has work.
type Details struct {
	// Template is nil if the group's next Node cannot be predicted.
	Template *corev1.Node
	// Offering is that of its VMs. Its size and zone are empty if the group has several, and Spans counts its zones.
	Offering offering.Offering
	Spans    int
	// MaxDisks is how many disks pods can attach to one of its VMs, or zero.
	MaxDisks int
	// Hourly is the list price of one of its VMs, or zero if that is not known.
	Hourly float64
	// Row is nil for a group that can only shrink, or whose nodes cannot be predicted.
	Row *offering.Row
}

// Node is a Node and its VM, which may have gone.
type Node struct {
	*corev1.Node
	VM state.VM
	// Group is nil for a Node that is in none of the pools.
	Group *Group
	// Counts is set if its readiness says something about an outage, as that of a Node whose VM was removed does not.
	Counts bool
	// Contested is set when another Node claims the same VM, and this one's claim is no better.
	Contested bool
	Seen      Sighting
	// PodsChangedAt is when a pod was last seen to come or go. It is set with the Workloads.
	PodsChangedAt time.Time
	// Refusal is the API server's latest answer to its pods' evictions.
	Refusal string
	// Unplaced is why no offering was lately found for its pods. Its cause is empty if that is to be tried again.
	Unplaced Wait
}

// unaccepted reports whether the VM was named for removal, and Azure has not accepted that yet.
func unaccepted(vm state.VM) bool {
	return vm.Phase == state.RemovalQueued || vm.Phase == state.RemovalSubmitting
}
