package azuresim_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"

	"github.com/azscaler/azscaler/internal/azuresim"
)

const (
	rg           = azuresim.ResourceGroup
	subscription = "/subscriptions/" + azuresim.Subscription
	group        = subscription + "/resourceGroups/" + rg
	sets         = group + "/providers/Microsoft.Compute/virtualMachineScaleSets/"
	vms          = group + "/providers/Microsoft.Compute/virtualMachines/"
	disks        = group + "/providers/Microsoft.Compute/disks/"
	network      = group + "/providers/Microsoft.Network/"
	nics         = network + "networkInterfaces/"
)

type object = map[string]any

// world is a simulator in simulated time, with the real SDK and a plain JSON client in front of it.
type world struct {
	*azuresim.Sim
	t       *testing.T
	options *arm.ClientOptions
	compute *armcompute.ClientFactory
}

func simulate(t *testing.T, scenario azuresim.Scenario, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		sim, err := azuresim.New(scenario)
		check(t, err)
		w := &world{Sim: sim, t: t, options: &arm.ClientOptions{ClientOptions: policy.ClientOptions{
			Transport: &http.Client{Transport: sim}, Retry: policy.RetryOptions{MaxRetries: -1},
		}}}
		w.compute, err = armcompute.NewClientFactory(azuresim.Subscription, staticCredential{}, w.options)
		check(t, err)
		test(w)
	})
}

type staticCredential struct{}

func (staticCredential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: azuresim.StaticToken, ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%q is missing from %v", want, got)
		}
	}
}

// finish waits for an SDK operation.
func finish[T any](poller *runtime.Poller[T], err error) error {
	if err == nil {
		_, err = poller.PollUntilDone(context.Background(), &runtime.PollUntilDoneOptions{Frequency: 5 * time.Second})
	}
	return err
}

// cause is an SDK error's status and code.
func cause(err error) string {
	var response *azcore.ResponseError
	if errors.As(err, &response) {
		return fmt.Sprint(response.StatusCode, " ", response.ErrorCode)
	}
	return fmt.Sprint(err)
}

type answer struct {
	status int
	header http.Header
	body   object
}

// cause is the status, and the error code if there is one.
func (a answer) cause() string {
	return strings.TrimSpace(fmt.Sprint(a.status, " ", a.header.Get("x-ms-error-code")))
}

// at follows a dotted path of keys and indexes.
func at(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		switch from := value.(type) {
		case object:
			value = from[key]
		case []any:
			value = nil
			if i, err := strconv.Atoi(key); err == nil && i < len(from) {
				value = from[i]
			}
		default:
			return nil
		}
	}
	return value
}

func (a answer) count(path string) int {
	values, _ := at(a.body, path).([]any)
	return len(values)
}

// send makes one request. headers are name, value, name, value.
func (w *world) send(method, target string, body any, headers ...string) answer {
	w.t.Helper()
	if !strings.HasPrefix(target, "https://") {
		path, query, _ := strings.Cut(target, "?")
		target = "https://arm.test" + path + "?" + strings.ReplaceAll(query, " ", "%20") + "&api-version=2026-01-01"
	}
	var data []byte
	if body != nil {
		var err error
		data, err = json.Marshal(body)
		check(w.t, err)
	}
	req, err := http.NewRequestWithContext(w.t.Context(), method, target, bytes.NewReader(data))
	check(w.t, err)
	req.Header.Set("Authorization", "Bearer "+azuresim.StaticToken)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := w.RoundTrip(req)
	check(w.t, err)
	a := answer{status: resp.StatusCode, header: resp.Header}
	if resp.ContentLength > 0 {
		check(w.t, json.NewDecoder(resp.Body).Decode(&a.body))
	}
	check(w.t, resp.Body.Close())
	return a
}

func (w *world) get(target string) answer {
	w.t.Helper()
	return w.send("GET", target, nil)
}

func (w *world) expect(want, method, target string, body any, headers ...string) answer {
	w.t.Helper()
	a := w.send(method, target, body, headers...)
	if a.cause() != want {
		w.t.Errorf("%s %s = %s, want %s: %v", method, target, a.cause(), want, a.body)
	}
	return a
}

// outcome polls an accepted request's operation once.
func (w *world) outcome(accepted answer) string {
	w.t.Helper()
	body := w.get(accepted.header.Get("Azure-AsyncOperation")).body
	code, _ := at(body, "error.code").(string)
	return strings.TrimSpace(fmt.Sprint(body["status"], " ", code))
}

// settle lets simulated time pass until ordinary operations have ended.
func settle() { time.Sleep(time.Minute) }

func (w *world) states() map[string]int {
	counts := map[string]int{}
	for _, m := range w.Machines() {
		counts[strings.TrimSpace(m.Provisioning+" "+m.Power)]++
	}
	return counts
}

func (w *world) reasons() map[azuresim.Reason]int {
	counts := map[azuresim.Reason]int{}
	for _, d := range w.Destroyed() {
		counts[d.Reason]++
	}
	return counts
}

func capacity(n int) object           { return object{"sku": object{"capacity": n}} }
func instances(ids ...string) object  { return object{"instanceIds": append([]string{}, ids...)} }
func properties(values object) object { return object{"location": "eastus", "properties": values} }

func oneSet(set azuresim.ScaleSet, switches azuresim.Switches) azuresim.Scenario {
	set.Name = "a"
	return azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{set}, Switches: switches}
}
