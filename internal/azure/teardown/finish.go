package teardown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/azscaler/azscaler/internal/azure/arm"
	"github.com/azscaler/azscaler/internal/azure/armerror"
	"github.com/azscaler/azscaler/internal/azure/resourceid"
)

const (
	// Azure holds a NIC for 180 s after a failed creation, and shows parts as
	// attached for a moment after their VM has gone.
	releaseTimeout  = 5 * time.Minute
	releaseInterval = 10 * time.Second
	// maxOutages ends the wait early when Azure is failing, and not merely slow to release a part.
	maxOutages = 3
)

// kept is the outcome for a part that turned out not to be ours to delete.
type kept string

func (k kept) Error() string { return string(k) }

// Result is what became of one part.
type Result struct {
	*Part
	// Kept says why the part stays. With Err, it is still to be deleted.
	Kept string
	Err  error
}

// waitsFor reports whether other has to go before p. A plan that was read back
// from tags does not know which NIC a public IP is on, so there it waits for all.
func (p *Part) waitsFor(other *Part) bool {
	if p.Kind == PublicIP {
		return other.Kind == NIC && (p.Parent == nil || p.Parent == other)
	}
	return p.anchor && other.noted()
}

// deletion is the work on one part. Its Result may be read once done is closed.
type deletion struct {
	Result
	done chan struct{}
}

// Finish deletes the parts of a plan whose VM is gone, independent ones in
// parallel. It calls report once for each part, one call at a time.
func (e *Engine) Finish(ctx context.Context, p *Plan, report func(Result)) error {
	azure, err := e.client.Subscription(p.subscription)
	if err != nil {
		return err
	}
	deletions := make([]*deletion, len(p.Parts))
	for i, part := range p.Parts {
		deletions[i] = &deletion{Result: Result{Part: part}, done: make(chan struct{})}
	}
	var reporting sync.Mutex
	var running sync.WaitGroup
	for _, d := range deletions {
		running.Go(func() {
			defer close(d.done)
			err := p.deleteInOrder(ctx, azure, d.Part, deletions)
			if reason, ok := errors.AsType[kept](err); ok {
				d.Kept = string(reason)
			} else {
				d.Err = err
			}
			reporting.Lock()
			defer reporting.Unlock()
			report(d.Result)
		})
	}
	running.Wait()

	var failures []error
	for _, d := range deletions {
		if d.Err != nil {
			failures = append(failures, fmt.Errorf("deleting %s: %w", d.ID, d.Err))
		}
	}
	return errors.Join(failures...)
}

// deleteInOrder deletes a part after those that it waits for.
func (p *Plan) deleteInOrder(ctx context.Context, azure *arm.Subscription, part *Part, all []*deletion) error {
	// goingUsers are what may still show as the part's user, though it is gone or going.
	goingUsers := []string{p.VM.String()}
	var blocked error
	for _, other := range all {
		if !part.waitsFor(other.Part) {
			continue
		}
		<-other.done
		// Whether a NIC that failed holds a public IP of unknown parent shows on the address itself.
		if other.Err != nil && (part.anchor || part.Parent == other.Part) {
			blocked = fmt.Errorf("waiting for %s", other.ID)
		}
		if other.Kind == NIC && other.Kept == "" {
			goingUsers = append(goingUsers, other.ID)
		}
	}
	if p.VM.Name == "" || p.replaced {
		goingUsers = nil // nothing was deleted just now, or those IDs may be a new VM's
	}
	switch {
	case part.Keep:
		return kept(part.Reason)
	case blocked != nil:
		return blocked
	case part.Kind == Blob:
		return deleteBlob(ctx, azure, part.ID, p.VM.Name != "")
	case part.Kind == RoleAssignment:
		return deleteRoleAssignment(ctx, azure, part.ID)
	}
	return p.deleteWhenReleased(ctx, azure, part, goingUsers)
}

// deleteWhenReleased repeats tryDelete while it fails in a way that passes.
func (p *Plan) deleteWhenReleased(ctx context.Context, azure *arm.Subscription, part *Part, goingUsers []string) error {
	id, err := resourceid.Parse(part.ID)
	if err != nil {
		return kept(err.Error())
	}
	var last error
	outages := 0
	// The timeout ends the repeating, and not a try that is under way. Either way last is the outcome.
	_ = wait.PollUntilContextTimeout(ctx, releaseInterval, releaseTimeout, true, func(context.Context) (bool, error) {
		last = armerror.IgnoreNotFound(p.tryDelete(ctx, azure, part, id, goingUsers))
		if armerror.Is(last, armerror.Unavailable) {
			outages++
		}
		return last == nil || !armerror.From(last).Transient() || outages >= maxOutages, nil
	})
	return last
}

// tryDelete looks at the resource once more, and deletes it if it is still the same, and unattached.
func (p *Plan) tryDelete(
	ctx context.Context, azure *arm.Subscription, part *Part, id resourceid.ID, goingUsers []string,
) error {
	r, err := Inspect(ctx, azure, id)
	switch {
	case err != nil:
		return err
	case r.Volume():
		return p.keep(ctx, azure, r, reasonVolume)
	case part.stillOurs != nil && !part.stillOurs(r):
		return kept("it has changed since it was chosen")
	case r.AttachedTo == "":
		return p.deleteUnattached(ctx, azure, part, r)
	case slices.ContainsFunc(goingUsers, r.usedBy):
		message := "Azure has not released it from " + r.AttachedTo
		return &armerror.Error{Cause: armerror.Conflict, Code: "StillAttached", Message: message}
	}
	return p.keep(ctx, azure, r, "it is attached to "+r.AttachedTo)
}

// deleteUnattached marks a part that Azure should have deleted with the VM, if it
// will not go now either. Until then only this process knows that it is to go.
func (p *Plan) deleteUnattached(ctx context.Context, azure *arm.Subscription, part *Part, r Resource) error {
	err := armerror.IgnoreNotFound(deleteResource(ctx, azure, r))
	if err != nil && part.cascades && !p.marks(r) {
		return errors.Join(err, p.mark(ctx, azure, part))
	}
	return err
}

// keep takes the plan's marks off a resource, so that whoever uses it does not lose it the day they detach it.
func (p *Plan) keep(ctx context.Context, azure *arm.Subscription, r Resource, reason string) error {
	if p.marks(r) {
		if err := unmark(ctx, azure, r); err != nil {
			return err
		}
	}
	return kept(reason)
}

// usedBy reports whether the resource is attached to user or to a child of it, such as a NIC's IP configuration.
func (r Resource) usedBy(user string) bool {
	return strings.HasPrefix(strings.ToLower(r.AttachedTo)+"/", strings.ToLower(user)+"/")
}
