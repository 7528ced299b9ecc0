package azuresim_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/azscaler/azscaler/internal/azuresim"
)

func TestListen(t *testing.T) {
	sim, err := azuresim.New(azuresim.Scenario{Clusters: []azuresim.Cluster{testCluster}, ScaleSets: []azuresim.ScaleSet{{Name: "a"}}})
	check(t, err)
	dir := t.TempDir()
	_, err = sim.Listen(":0", dir)
	mentions(t, err, "not a loopback address")
	server, err := sim.Listen("127.0.0.1:0", dir)
	check(t, err)
	defer func() { check(t, server.Close()) }()

	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		return string(data)
	}
	mentions(t, read("azure.json"), `"tenantId": "adfs"`, `"vmType": "standard"`, `"linuxCount"`)
	mentions(t, read("env.json"), server.URL+"/")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read("ca.pem")))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	send := func(method, path, body string) string {
		req, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, strings.NewReader(body))
		check(t, err)
		req.Header.Set("Authorization", "Bearer "+azuresim.StaticToken)
		resp, err := client.Do(req)
		if err != nil {
			return err.Error()
		}
		data, err := io.ReadAll(resp.Body)
		check(t, err)
		check(t, resp.Body.Close())
		return strings.TrimSpace(string(data))
	}
	decode := func(body string) (value object) {
		check(t, json.Unmarshal([]byte(body), &value))
		return value
	}

	equal(t, "metadata", send("GET", "/metadata/endpoints", ""), "[]")
	equal(t, "resize", send("POST", "/sim/resize", `{"set":"a","capacity":4}`), "{}")
	equal(t, "capacity", send("GET", "/sim/capacity?set=a", ""), "4")
	mentions(t, send("POST", "/sim/resize", `{"set":"a","size":4}`), "unknown field")
	send("POST", "/sim/faults", `{"method":"PATCH","drop":true}`)
	mentions(t, send("PATCH", sets+"a?api-version=1", "{}"), "EOF")

	account := at(decode(send("GET", group+"/providers/Microsoft.Storage/storageAccounts?api-version=1", "")), "value.0").(object)
	key := at(decode(send("POST", account["id"].(string)+"/listKeys?api-version=1", "")), "keys.0.value").(string)
	credential, err := service.NewSharedKeyCredential(account["name"].(string), key)
	check(t, err)
	endpoint := at(account, "properties.primaryEndpoints.blob").(string)
	if !strings.HasPrefix(endpoint, server.URL) {
		t.Fatalf("the blob endpoint %s is not on the simulator", endpoint)
	}
	blobs, err := service.NewClientWithSharedKeyCredential(endpoint, credential, &service.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: client}})
	check(t, err)
	page, err := blobs.NewListContainersPager(nil).NextPage(t.Context())
	check(t, err)
	equal(t, "container", *page.ContainerItems[0].Name, "osdisk")
	_, err = blobs.NewContainerClient("osdisk").NewBlobClient("1234k8s010-osdisk.vhd").Delete(t.Context(), nil)
	equal(t, "deleting a running VM's disk", cause(err), "412 LeaseIdMissing")
}

func TestLoad(t *testing.T) {
	load := func(content string) (azuresim.Scenario, error) {
		path := filepath.Join(t.TempDir(), "scenario.yaml")
		check(t, os.WriteFile(path, []byte(content), 0o600))
		return azuresim.Load(path)
	}
	got, err := load("\xef\xbb\xbflatency: 2s\r\nscaleSets:\r\n- {name: a, zones: [1], tags: {min: 0}}\r\n")
	check(t, err)
	equal(t, "scenario", got, azuresim.Scenario{
		Latency:   azuresim.Duration(2 * time.Second),
		ScaleSets: []azuresim.ScaleSet{{Name: "a", Zones: []string{"1"}, Tags: map[string]string{"min": "0"}}},
	})
	for content, want := range map[string]string{
		`{"scaleSets": [{"nme": "a"}]}`: `unknown field "nme"`,
		"latency: 20":                   `such as "20s"`,
		strings.Repeat("#", 4<<20+1):    "larger than 4 MiB",
	} {
		_, err := load(content)
		mentions(t, err, want)
	}
}

func TestNewNamesEveryBadDeclaration(t *testing.T) {
	_, err := azuresim.New(azuresim.Scenario{
		ScaleSets: []azuresim.ScaleSet{{Name: "a"}, {Name: "A"}, {Name: "b", Capacity: -1}},
		VMs:       []azuresim.VM{{Name: "x", OSDisk: "floppy"}},
		Resources: []azuresim.Resource{{ID: "nonsense"}},
		Clusters:  []azuresim.Cluster{{Pools: []azuresim.Pool{{Name: "Bad"}}}},
	})
	mentions(t, err, "exists already", `scale set "b": capacity is -1`, `"floppy"`, `"nonsense" is not a resource ID`, `pool name "Bad"`)
}
