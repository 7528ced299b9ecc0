package azuresim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// fault is a Fault in force.
type fault struct {
	Fault
	path *regexp.Regexp
	hits int
}

// AddFault adds a fault after those in force.
func (s *Sim) AddFault(f Fault) error {
	path, err := regexp.Compile("(?i)" + f.Path)
	if err != nil {
		return fmt.Errorf("fault path: %w", err)
	}
	switch {
	case f.Status != 0 && (f.Status < 400 || f.Status > 599):
		return fmt.Errorf("fault status %d is not an HTTP error", f.Status)
	case f.Skip < 0 || f.Times < 0:
		return errors.New("fault skip and times cannot be negative")
	case f.Async && f.Stuck:
		return errors.New("a fault cannot be both async and stuck")
	}
	s.enter()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &fault{Fault: f, path: path})
	return nil
}

// ClearFaults removes every fault. Operations that are already stuck stay stuck.
func (s *Sim) ClearFaults() {
	s.enter()
	defer s.mu.Unlock()
	s.faults = nil
}

// spoilsOperation tells a fault of the work from a fault of the answer.
func (f *fault) spoilsOperation() bool { return f.Async || f.Stuck }

func (f *fault) matches(r *request) bool {
	switch {
	case f.Times > 0 && f.hits >= f.Times,
		f.Method != "" && !strings.EqualFold(f.Method, r.method),
		r.call.Auth && !strings.Contains(lower(f.Path), "token"),
		f.spoilsOperation() && r.method == http.MethodGet:
		return false
	}
	return f.path.MatchString(r.url.Path)
}

// withFaults runs a handler unless a fault comes first, and lets a fault replace its answer.
func (s *Sim) withFaults(r *request, out *response, handle handler) (reply, *failure) {
	for _, f := range s.faults {
		if !f.matches(r) {
			continue
		}
		if f.Skip > 0 {
			f.Skip--
			continue
		}
		if f.spoilsOperation() {
			r.fault = f // counted only if an operation begins
			break
		}
		f.hits++
		if f.Applied {
			_, _ = handle(s, r) // this is the answer that gets lost
		}
		out.dropped = f.Drop
		return reply{}, f.failure()
	}
	return handle(s, r)
}

var usualCodes = map[int]string{
	http.StatusBadRequest:         "BadRequest",
	http.StatusUnauthorized:       "InvalidAuthenticationToken",
	http.StatusForbidden:          "AuthorizationFailed",
	http.StatusNotFound:           "ResourceNotFound",
	http.StatusConflict:           "Conflict",
	http.StatusPreconditionFailed: "PreconditionFailed",
	http.StatusTooManyRequests:    "TooManyRequests",
	http.StatusServiceUnavailable: "ServiceUnavailable",
	http.StatusGatewayTimeout:     "GatewayTimeout",
}

func (f *fault) failure() *failure {
	status := cmp.Or(f.Status, http.StatusInternalServerError)
	code := cmp.Or(f.Code, usualCodes[status], choose(f.Async, "InternalExecutionError", "InternalServerError"))
	return &failure{
		status: status, Code: code, retryAfter: time.Duration(f.RetryAfter),
		Message: cmp.Or(f.Message, "The request failed with "+code+"."),
	}
}

// doomed reports whether the request's operation will fail and be undone.
func (r *request) doomed() bool { return r.fault != nil && r.fault.Async }

// stuck reports whether the request's operation will never end.
func (r *request) stuck() bool { return r.fault != nil && r.fault.Stuck }
