package azuresim

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Blob describes a page blob for AddBlob.
type Blob struct {
	Leased    bool              `json:"leased,omitempty"` // with a lease that never ends by itself
	Snapshots int               `json:"snapshots,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty"`
}

type blob struct {
	Blob
	blobAddress
	url     string
	created time.Time
	vm      string // the VM that has it as a disk
	lingers bool   // the lease outlives that VM
	broken  bool   // its last lease was broken
}

type blobAddress struct{ account, container, name string }

func (a blobAddress) key() string { return a.account + "/" + a.container + "/" + a.name }

// parseBlobURL reads https://ACCOUNT.blob.SUFFIX/CONTAINER/NAME.
func parseBlobURL(raw string) (blobAddress, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return blobAddress{}, fmt.Errorf("blob URL: %w", err)
	}
	account, _, hosted := strings.Cut(lower(u.Host), ".blob.")
	container, name, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	if !hosted || account == "" || container == "" || name == "" {
		return blobAddress{}, fmt.Errorf("blob URL %q is not https://ACCOUNT.blob.SUFFIX/CONTAINER/NAME", raw)
	}
	return blobAddress{account, container, name}, nil
}

// storageAccount finds an account by its name, which is unique across subscriptions.
func (s *Sim) storageAccount(name string) *resource {
	for scope, group := range s.scopes {
		if account := s.find(scope + "/providers/" + typeStorageAccount + "/" + name); group != "" && account != nil {
			return account
		}
	}
	return nil
}

// blobAt returns nil for a URL that is malformed or has no blob.
func (s *Sim) blobAt(uri string) *blob {
	a, err := parseBlobURL(uri)
	if err != nil {
		return nil
	}
	return s.blobs[a.key()]
}

func (s *Sim) storeBlob(a blobAddress, uri string, spec Blob) {
	s.blobs[a.key()] = &blob{Blob: spec, blobAddress: a, url: uri, created: s.now}
	s.containers[blobAddress{account: a.account, container: a.container}] = true
}

func (s *Sim) checkVHD(vm, uri string, attaches bool) *failure {
	a, err := parseBlobURL(uri)
	if err != nil {
		return invalidParameter("vhd.uri", "%v.", err)
	}
	switch b := s.blobs[a.key()]; {
	case s.storageAccount(a.account) == nil:
		return refuse(http.StatusNotFound, "StorageAccountNotFound", "Storage account '%s' not found.", a.account)
	case b == nil && attaches:
		return refuse(http.StatusNotFound, "DiskBlobNotFound", "Unable to find VHD blob with URI %s.", uri)
	case b == nil || strings.EqualFold(b.vm, vm):
		return nil
	case b.Leased:
		return refuse(http.StatusConflict, "DiskBlobAlreadyInUseByAnotherDisk", "Blob %s is already in use by another disk.", uri)
	case !attaches:
		return refuse(http.StatusConflict, "TargetDiskBlobAlreadyExists", "Blob %s already exists. Please provide a different blob URI as target.", uri)
	}
	return nil
}

func (s *Sim) leaseVHD(vm *resource, uri string) {
	a, err := parseBlobURL(uri)
	if err != nil {
		return // only a set's profile gets here unchecked, and sets have no blobs
	}
	if s.blobs[a.key()] == nil {
		s.storeBlob(a, uri, Blob{})
	}
	b := s.blobs[a.key()]
	b.Leased, b.vm = true, vm.id
	b.Metadata = map[string]string{"MicrosoftAzureCompute_VMName": vm.name(), "MicrosoftAzureCompute_ResourceGroupName": vm.group}
}

func (s *Sim) releaseVHD(uri string) {
	if b := s.blobAt(uri); b != nil {
		b.Leased, b.vm = b.Leased && b.lingers, ""
	}
}

// AddBlob adds a page blob, and its storage account in the default group if there is none of that name.
func (s *Sim) AddBlob(blobURL string, spec ...Blob) error {
	a, err := parseBlobURL(blobURL)
	if err != nil {
		return err
	}
	s.enter()
	defer s.mu.Unlock()
	if s.storageAccount(a.account) == nil {
		endpoint := strings.Join(strings.SplitN(blobURL, "/", 4)[:3], "/") + "/"
		if err := s.seedStorageAccount(resourceID(Subscription, ResourceGroup, typeStorageAccount, a.account), endpoint); err != nil {
			return err
		}
	}
	s.storeBlob(a, blobURL, first(spec))
	return nil
}

func (s *Sim) seedStorageAccount(id, endpoint string) error {
	return s.declare(id, object{
		"kind": "Storage", "sku": object{"name": "Standard_LRS"},
		"properties": object{"primaryEndpoints": object{"blob": endpoint}},
	})
}
