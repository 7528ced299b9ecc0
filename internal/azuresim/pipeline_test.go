package azuresim_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"

	"github.com/azscaler/azscaler/internal/azuresim"
)

func TestCredentials(t *testing.T) {
	t.Setenv("IDENTITY_ENDPOINT", "https://identity.test/msi/token")
	t.Setenv("IDENTITY_HEADER", "header")
	assertion := func(context.Context) (string, error) { return "the-secret", nil }
	for name, build := range map[string]func(azcore.ClientOptions) (azcore.TokenCredential, error){
		"secret": func(o azcore.ClientOptions) (azcore.TokenCredential, error) {
			return azidentity.NewClientSecretCredential("adfs", "client", "the-secret", &azidentity.ClientSecretCredentialOptions{ClientOptions: o})
		},
		"assertion": func(o azcore.ClientOptions) (azcore.TokenCredential, error) {
			return azidentity.NewClientAssertionCredential("tenant", "client", assertion, &azidentity.ClientAssertionCredentialOptions{ClientOptions: o, DisableInstanceDiscovery: true})
		},
		"managedIdentity": func(o azcore.ClientOptions) (azcore.TokenCredential, error) {
			return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: o})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneSet(azuresim.ScaleSet{}, switches{}), func(w *world) {
				t := w.t
				w.options.Cloud = cloud.Configuration{ActiveDirectoryAuthorityHost: "https://login.test/", Services: map[cloud.ServiceName]cloud.ServiceConfiguration{
					cloud.ResourceManager: {Endpoint: "https://arm.test", Audience: "https://audience.test"},
				}}
				credential, err := build(w.options.ClientOptions)
				check(t, err)
				client, err := armcompute.NewVirtualMachineScaleSetsClient(azuresim.Subscription, credential, w.options)
				check(t, err)
				for range 2 {
					_, err = client.Get(t.Context(), rg, "a", nil)
					check(t, err)
					w.ExpireTokens()
				}
				tokens := 0
				for _, call := range w.Calls() {
					if call.Op == "Token" {
						tokens++
						equal(t, "credential", call.Credential, name)
						mentions(t, call.Scope, "https://audience.test")
					}
					if strings.Contains(call.Body+call.Query, "the-secret") {
						t.Errorf("a secret was recorded: %v", call)
					}
				}
				equal(t, "tokens", tokens, 2)
				w.expect("401 InvalidAuthenticationToken", "GET", sets, nil, "Authorization", "Bearer made-up")
			})
		})
	}
}

func TestThrottling(t *testing.T) {
	for continuous, retryAfter := range map[bool]string{false: "60", true: "15"} {
		simulate(t, oneSet(azuresim.ScaleSet{}, switches{ContinuousRefill: continuous}), func(w *world) {
			for range 12 {
				w.expect("200", "PATCH", sets+"a", capacity(0))
			}
			refusal := w.expect("429 OperationNotAllowed", "PATCH", sets+"a", capacity(1))
			equal(w.t, "Retry-After", refusal.header.Get("Retry-After"), retryAfter)
			equal(w.t, "detail", at(refusal.body, "details.0.code"), any("TooManyRequests"))
			mentions(w.t, refusal.header.Get("x-ms-ratelimit-remaining-resource"), "VMScaleSetActionsResource;0", "VMScaleSetActionsSubscriptionMaximum;1488")
			equal(w.t, "lowest budget", w.LowestBudgets()["VMScaleSetActionsResource"], 0)
			equal(w.t, "capacity", w.Capacity("a"), 0)
			settle()
			for range 4 {
				w.expect("200", "PATCH", sets+"a", capacity(0))
			}
			w.expect("429 OperationNotAllowed", "PATCH", sets+"a", capacity(0))
			for range 250 {
				w.expect("200", "GET", group, nil)
			}
			w.expect("429 SubscriptionRequestsThrottled", "GET", group, nil)
		})
	}
}

func TestFaults(t *testing.T) {
	simulate(t, oneSet(azuresim.ScaleSet{Capacity: 3}, switches{CapacityDropsAtAccept: true}), func(w *world) {
		t := w.t
		check(t, w.AddFault(azuresim.Fault{Method: "GET", Path: "SCALESETS/a$", Skip: 1, Times: 1, Status: 429, RetryAfter: azuresim.Duration(5 * time.Minute)}))
		w.expect("200", "GET", sets+"a", nil)
		equal(t, "Retry-After", w.expect("429 TooManyRequests", "GET", sets+"a", nil).header.Get("Retry-After"), "300")

		check(t, w.AddFault(azuresim.Fault{Method: "PATCH", Times: 1, Drop: true, Applied: true}))
		mentions(t, w.resize(4, nil), "connection reset")
		settle()
		equal(t, "capacity after a lost answer", w.Capacity("a"), 4)

		check(t, w.AddFault(azuresim.Fault{Async: true, Times: 2}))
		equal(t, "a failed write", cause(w.resize(9, nil)), "200 InternalExecutionError")
		deletion := w.expect("202", "POST", sets+"a/delete", instances("0"))
		settle()
		equal(t, "a failed delete", w.outcome(deletion), "Failed InternalExecutionError")
		equal(t, "capacity after both are undone", w.Capacity("a"), 4)

		check(t, w.AddFault(azuresim.Fault{Stuck: true}))
		deletion = w.expect("202", "POST", sets+"a/delete", instances("0"))
		w.ClearFaults()
		time.Sleep(time.Hour)
		equal(t, "a stuck delete", w.outcome(deletion), "InProgress")
		equal(t, "states", w.states(), counts{"Succeeded running": 3, "Deleting running": 1})
		mentions(t, w.AddFault(azuresim.Fault{Path: "("}), "fault path")
	})
}

func TestLatencyHonoursTheContext(t *testing.T) {
	simulate(t, azuresim.Scenario{Latency: azuresim.Duration(time.Minute)}, func(w *world) {
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://arm.test"+group, nil)
		check(w.t, err)
		start := time.Now()
		reply, err := w.RoundTrip(req)
		if err == nil {
			err = reply.Body.Close()
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			w.t.Errorf("error = %v, want the deadline's", err)
		}
		equal(w.t, "time taken", time.Since(start), time.Second)
	})
}

func TestPermissionsAndLocks(t *testing.T) {
	simulate(t, oneSet(azuresim.ScaleSet{Capacity: 1}, switches{}), func(w *world) {
		const authorization = group + "/providers/Microsoft.Authorization/"
		w.SetPermissions([]string{"*/read"})
		w.expect("200", "GET", sets+"a/virtualMachines", nil)
		mentions(w.t, w.expect("403 AuthorizationFailed", "POST", sets+"a/delete", instances("0")).body, "Microsoft.Compute/virtualMachineScaleSets/delete/action")
		equal(w.t, "action", w.Calls()[0].Action, "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read")
		equal(w.t, "listed", at(w.get(authorization+"permissions").body, "value.0.actions.0"), any("*/read"))
		w.SetPermissions([]string{"Microsoft.Network/networkInterfaces/*"})
		w.expect("403 LinkedAuthorizationFailed", "PUT", nics+"n", nicBody(nil))
		w.SetPermissions(nil)

		check(w.t, w.AddResource(azuresim.Resource{ID: authorization + "locks/keep", Properties: object{"level": "CanNotDelete"}}))
		w.expect("409 ScopeLocked", "DELETE", sets+"a/virtualMachines/0", nil)
		w.expect("200", "PATCH", sets+"a", capacity(2))
		check(w.t, w.AddResource(azuresim.Resource{ID: sets + "a/providers/Microsoft.Authorization/locks/freeze", Properties: object{"level": "ReadOnly"}}))
		w.expect("409 ScopeLocked", "PATCH", sets+"a", capacity(3))
		equal(w.t, "locks", w.get(authorization+"locks").count("value"), 2)
	})
}

func TestASeedDecidesEverything(t *testing.T) {
	var runs [3][]azuresim.Machine
	for i, seed := range []int64{7, 7, 8} {
		scenario := azuresim.Scenario{Seed: seed, Clusters: []azuresim.Cluster{testCluster}, ScaleSets: []azuresim.ScaleSet{{Name: "a", Flexible: true}}}
		simulate(t, scenario, func(w *world) {
			check(w.t, w.resize(3, nil))
			runs[i] = w.Machines()
		})
	}
	equal(t, "a second run", runs[1], runs[0])
	if runs[2][0].VMID == runs[0][0].VMID {
		t.Error("another seed gave the same vmId")
	}
}

func TestPrices(t *testing.T) {
	simulate(t, azuresim.Scenario{PageSize: 4, Prices: []azuresim.Price{
		{Size: "Standard_D2s_v5", Linux: 0.1, Windows: 0.2, Spot: 0.01}, {Size: "Standard_D4s_v5", Linux: 0.2},
	}}, func(w *world) {
		filter := strings.ReplaceAll("armRegionName eq 'westeurope' and priceType eq 'Consumption' and armSkuName eq 'Standard_D2s_v5'", " ", "%20")
		page := w.send("GET", "https://prices.test/api/retail/prices?$filter="+filter, nil, "Authorization", "")
		equal(w.t, "first page", page.count("Items"), 4)
		page = w.get(page.body["NextPageLink"].(string))
		equal(w.t, "last row", at(page.body, "Items.0.productName"), any("Virtual Machines D2s v5 Series Windows"))
		equal(w.t, "next link", page.body["NextPageLink"], nil)
	})
}
