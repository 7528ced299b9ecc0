package teardown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/azscaler/azscaler/internal/arm"
	"github.com/azscaler/azscaler/internal/machine"
	"github.com/azscaler/azscaler/internal/resourceid"
)

const (
	// intentLife is how long a recorded intent may wait for its VM's deletion to begin.
	intentLife = 10 * time.Minute
	// parallelVMs keeps a large batch within Resource Manager's 250 reads.
	parallelVMs = 25
)

var errVMExists = errors.New("the VM still exists")

// Engine deletes VMs, and goes on with their parts in the background.
type Engine struct {
	ctx     context.Context // bounds the background work
	client  *arm.Client
	owner   string
	active  func() bool
	pending prometheus.Gauge

	running sync.WaitGroup
	mu      sync.Mutex
	jobs    map[string]*job // by the ID key of the VM, or of a leftover
}

type job struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// New returns an engine that marks resources as owner's. Failed clean-ups are
// tried again while active reports true, until ctx ends.
func New(ctx context.Context, client *arm.Client, owner string, active func() bool, pending prometheus.Gauge) *Engine {
	return &Engine{ctx: ctx, client: client, owner: owner, active: active, pending: pending, jobs: map[string]*job{}}
}

// Wait returns when no background work is running. Call it after ending the context.
func (e *Engine) Wait() {
	e.mu.Lock() // a job that is being started now must be waited for too
	clear(e.jobs)
	e.mu.Unlock()
	e.running.Wait()
}

// Pending reports whether the clean-up of a VM or a leftover is unfinished, so
// that its name is not free yet.
func (e *Engine) Pending(id resourceid.ID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.jobs[id.Key()] != nil
}

// Request asks Azure to delete VMs whose plans are recorded.
type Request func(context.Context, []resourceid.ID) (arm.Operation, error)

// Remove records the plan of each machine, and has request delete those that
// are ready and still named. The operation ends when the VMs are gone; their parts follow in
// the background. One VM's failure does not hold up the others.
func (e *Engine) Remove(ctx context.Context, machines []machine.Machine, named func(machine.Machine) bool, declared Declared, request Request) (arm.Operation, error) {
	plans := make([]*Plan, len(machines))
	failure := parallel(len(machines), func(i int) error {
		m := machines[i]
		plan, err := e.Plan(ctx, m.ID, declared)
		if err != nil || (m.UID != "" && plan.UID != m.UID) {
			return arm.IgnoreNotFound(err)
		}
		e.cancel(m.ID) // an earlier attempt must not take the new marks off
		if err := e.record(ctx, plan); err != nil {
			e.queue(plan.VM, plan)
			return err
		}
		plans[i] = plan
		return nil
	})
	for i, plan := range plans {
		if plan != nil && !named(machines[i]) {
			e.queue(plan.VM, plan)
			plans[i] = nil
		}
	}
	plans = slices.DeleteFunc(plans, func(p *Plan) bool { return p == nil })
	if len(plans) == 0 {
		return func(context.Context) error { return nil }, failure
	}
	ids := make([]resourceid.ID, len(plans))
	for i, p := range plans {
		ids[i] = p.VM
	}
	queueAll := func() {
		for _, p := range plans {
			e.queue(p.VM, p)
		}
	}
	op, err := request(ctx, ids)
	if err != nil {
		queueAll() // the answer may have been lost, and if not the marks must come off
		return nil, err
	}
	return func(ctx context.Context) error {
		defer queueAll()
		return errors.Join(op(ctx), failure)
	}, nil
}

// DeleteEach is the Request for VMs that belong to no scale set.
func (e *Engine) DeleteEach(ctx context.Context, ids []resourceid.ID) (arm.Operation, error) {
	ops := make([]arm.Operation, len(ids))
	failure := parallel(len(ids), func(i int) error {
		azure, err := e.client.Subscription(ids[i].Subscription)
		if err == nil {
			ops[i], err = arm.Track(azure.VMs.BeginDelete(arm.Once(ctx), ids[i].ResourceGroup, ids[i].Name, nil))
		}
		return arm.IgnoreNotFound(err)
	})
	if ops = slices.DeleteFunc(ops, func(op arm.Operation) bool { return op == nil }); len(ops) == 0 && failure != nil {
		return nil, failure
	}
	return func(ctx context.Context) error {
		errs := make([]error, len(ops))
		var all sync.WaitGroup
		for i, op := range ops {
			all.Go(func() { errs[i] = op(ctx) })
		}
		all.Wait()
		return errors.Join(append(errs, failure)...)
	}, nil
}

// parallel runs do for every index, whatever fails, and returns the first error.
func parallel(n int, do func(int) error) error {
	var all errgroup.Group
	all.SetLimit(parallelVMs)
	for i := range n {
		all.Go(func() error { return do(i) })
	}
	return all.Wait()
}

// Execute carries out a plan that a person has approved, from start to end.
// They may have taken their time, so it is made again, and must not have grown.
func (e *Engine) Execute(ctx context.Context, approved *Plan, report func(Result)) error {
	p, err := e.Plan(ctx, approved.VM, approved.declared)
	if err != nil {
		return err
	}
	if p.UID != approved.UID || slices.ContainsFunc(p.Parts, func(part *Part) bool {
		return !part.Keep && !slices.ContainsFunc(approved.Parts, func(seen *Part) bool { return !seen.Keep && strings.EqualFold(seen.ID, part.ID) })
	}) {
		return fmt.Errorf("VM %s has changed since the plan was made, and was not deleted", p.VM.Name)
	}
	if err = e.record(ctx, p); err == nil {
		var op arm.Operation
		if op, err = e.DeleteEach(ctx, []resourceid.ID{p.VM}); err == nil {
			err = op(ctx)
		}
	}
	azure, clientErr := e.client.Subscription(p.subscription)
	if clientErr != nil {
		return clientErr
	}
	if err != nil {
		if !arm.Explain(err).Unsure {
			_ = e.withdraw(ctx, azure, p) // a server takes off whatever is left
		}
		return fmt.Errorf("deleting VM %s: %w", p.VM.Name, err)
	}
	report(Result{Part: &Part{Kind: VM, ID: p.VM.String()}})
	return e.Finish(ctx, p, report)
}

// Resume queues the recorded plans of scope that nobody here is working on.
func (e *Engine) Resume(ctx context.Context, scope resourceid.Scope) error {
	plans, err := e.Recorded(ctx, scope)
	for _, p := range plans {
		if !e.Pending(p.VM) {
			e.queue(p.VM, p)
		}
	}
	return err
}

// Unused returns the resources that nothing uses, along with the public IPs that only such NICs use.
func Unused(all []Resource) (unused []Resource) {
	for _, r := range all {
		if r.AttachedTo == "" || (r.Kind == PublicIP && slices.ContainsFunc(all, func(nic Resource) bool {
			return nic.Kind == NIC && nic.AttachedTo == "" && strings.HasPrefix(strings.ToLower(r.AttachedTo), nic.ID.Key()+"/")
		})) {
			unused = append(unused, r)
		}
	}
	return unused
}

// DiscardUnused queues the deletion of what a failed creation left behind: the
// unused resources that abandoned accepts. It reports whether there were any.
func (e *Engine) DiscardUnused(all []Resource, abandoned func(Resource) bool) bool {
	var leftovers []Resource
	var ids []resourceid.ID
	for _, r := range Unused(all) {
		// One that is marked goes with the rest of its VM, whose notes it may carry.
		if _, marked := IntentOf(r); abandoned(r) && !marked && !e.Pending(r.ID) {
			leftovers, ids = append(leftovers, r), append(ids, r.ID)
		}
	}
	if len(ids) > 0 {
		e.start(ids, Unchanged(ids[0].Subscription, leftovers, nil))
	}
	return len(ids) > 0
}

func (e *Engine) queue(vm resourceid.ID, p *Plan) {
	e.cancel(vm)
	e.start([]resourceid.ID{vm}, p)
}

func (e *Engine) cancel(id resourceid.ID) {
	e.mu.Lock()
	j := e.jobs[id.Key()]
	e.mu.Unlock()
	if j != nil {
		j.cancel()
		<-j.done
	}
}

func (e *Engine) start(names []resourceid.ID, p *Plan) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(e.ctx)
	j := &job{cancel, make(chan struct{})}
	for _, id := range names {
		e.jobs[id.Key()] = j
	}
	e.running.Go(func() {
		defer close(j.done)
		defer cancel()
		e.persist(ctx, p)
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, id := range names {
			if e.jobs[id.Key()] == j {
				delete(e.jobs, id.Key())
			}
		}
	})
}

// persist tries a plan until it is done.
func (e *Engine) persist(ctx context.Context, p *Plan) {
	log := klog.FromContext(ctx).WithValues("vm", p.VM.Name)
	for _, warning := range p.Warnings {
		log.Error(nil, "Clean-up is incomplete", "reason", warning)
	}
	settled := map[*Part]bool{}
	e.pending.Add(float64(len(p.Parts)))
	defer func() { e.pending.Sub(float64(len(p.Parts) - len(settled))) }()
	report := func(r Result) {
		if r.Err != nil || settled[r.Part] {
			return
		}
		settled[r.Part] = true
		e.pending.Dec()
		if r.Kept != "" {
			log.Info("Kept", "kind", r.Kind, "id", r.ID, "reason", r.Kept)
		} else {
			log.Info("Deleted", "kind", r.Kind, "id", r.ID)
		}
	}
	for pause := 15 * time.Second; ; pause = min(2*pause, 5*time.Minute) {
		err := e.conclude(ctx, p, report)
		if err == nil || ctx.Err() != nil || arm.Is(err, arm.DryRun) {
			return
		}
		if !errors.Is(err, errVMExists) {
			log.Error(err, "Clean-up failed and will be tried again")
		}
		for waiting := true; waiting; waiting = !e.active() {
			if arm.Sleep(ctx, pause) != nil {
				return
			}
		}
	}
}

// Gone reports whether the plan's VM no longer exists.
func (e *Engine) Gone(ctx context.Context, p *Plan) (gone, deleting bool, err error) {
	azure, err := e.client.Subscription(p.subscription)
	if err != nil || p.VM.Name == "" {
		return err == nil, false, err
	}
	vm, err := azure.VMs.Get(ctx, p.VM.ResourceGroup, p.VM.Name, nil)
	if err != nil {
		return arm.Is(err, arm.NotFound), false, arm.IgnoreNotFound(err)
	}
	now, _ := machine.FromVM(&vm.VirtualMachine)
	p.replaced = now.UID != p.UID && now.UID != ""
	return p.replaced, now.Provisioning == machine.Deleting, nil
}

// conclude never deletes a VM. One that outlived the intent to delete it may
// have been given pods again, and is left for the autoscaler to name anew.
func (e *Engine) conclude(ctx context.Context, p *Plan, report func(Result)) error {
	gone, deleting, err := e.Gone(ctx, p)
	switch {
	case err != nil:
		return err
	case gone:
		return e.Finish(ctx, p, report)
	case deleting || time.Since(p.recordedAt) < intentLife:
		return errVMExists
	}
	azure, err := e.client.Subscription(p.subscription)
	if err != nil {
		return err
	}
	return e.withdraw(ctx, azure, p)
}
