package azuresim

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// failure is an Azure error, as an answer or as the outcome of an operation.
type failure struct {
	Code    string     `json:"code"`
	Message string     `json:"message"`
	Target  string     `json:"target,omitempty"`
	Details []*failure `json:"details,omitempty"`
	Inner   object     `json:"innererror,omitempty"`

	status     int
	retryAfter time.Duration
	unwrapped  bool // the body has no "error" wrapper
}

func refuse(status int, code, format string, args ...any) *failure {
	return &failure{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func badRequest(code, format string, args ...any) *failure {
	return refuse(http.StatusBadRequest, code, format, args...)
}

func invalidParameter(target, format string, args ...any) *failure {
	f := badRequest("InvalidParameter", format, args...)
	f.Target = target
	return f
}

func notAllowed(format string, args ...any) *failure {
	return refuse(http.StatusConflict, "OperationNotAllowed", format, args...)
}

// describe sets the headers that go with the failure.
func (f *failure) describe(header http.Header) {
	header.Set("x-ms-error-code", f.Code)
	if f.retryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(f.retryAfter.Seconds()))))
	}
}

func (f *failure) body() any {
	if f.unwrapped {
		return f
	}
	return object{"error": f}
}

// asError gives a failure to a Go caller, with the causes nested in it.
func (f *failure) asError() error {
	if f == nil {
		return nil
	}
	if len(f.Details) > 0 {
		return fmt.Errorf("%s: %w", f.Code, f.Details[0].asError())
	}
	return fmt.Errorf("%s: %s", f.Code, f.Message)
}
