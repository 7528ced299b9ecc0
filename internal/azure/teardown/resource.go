package teardown

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v12"

	"github.com/azscaler/azscaler/internal/azure/arm"
	"github.com/azscaler/azscaler/internal/azure/armerror"
	"github.com/azscaler/azscaler/internal/azure/resourceid"
	"github.com/azscaler/azscaler/internal/config/tags"
)

// Kind is a VM, or a kind of thing that one can own.
type Kind string

// The kinds, as they are shown to users.
const (
	VM             Kind = "vm"
	NIC            Kind = "nic"
	PublicIP       Kind = "public-ip"
	Disk           Kind = "disk"
	Blob           Kind = "blob"
	RoleAssignment Kind = "role-assignment"
)

// Resource is a NIC, public IP or disk as Azure has it now.
type Resource struct {
	Kind Kind
	ID   resourceid.ID
	// UID tells the resource from an earlier one with the same ID.
	UID  string
	Tags map[string]string
	// AttachedTo is what uses the resource. It is empty when nothing does.
	AttachedTo string
	// Created is zero when not known.
	Created time.Time
	// OSDisk is set for a disk that was made from an OS image.
	OSDisk bool
	// Copied is set for a disk that was made neither empty nor from an image, but for instance
	// from a snapshot or a backup. It may have been given the tags of the original.
	Copied bool
	// PrivateIP and PublicIPs are a NIC's.
	PrivateIP string
	PublicIPs []Address

	// publicIPsKnown is false if a NIC's reply lacked the IP configurations that PublicIPs is read from.
	publicIPsKnown bool
	// attachmentKnown is false if the reply lacked what AttachedTo is read from.
	attachmentKnown bool
}

// Address is a NIC's reference to a public IP.
type Address struct {
	ID     string
	Delete bool
}

// Volume reports whether the resource is a Kubernetes persistent volume.
func (r Resource) Volume() bool { return r.Kind == Disk && tags.PersistentVolume(r.ID.Name, r.Tags) }

// same reports whether now is the same resource. A NIC that is reused for
// another VM keeps its UID, and shows that only by a later time in its creation tag.
func (r Resource) same(now Resource) bool {
	return now.UID == r.UID && !now.Created.After(r.Created)
}

// unchanged also requires equal tags. It is for leftovers, which are chosen by their tags. The tags
// of a VM's parts can change at any time: a new VM's disks, for one, are tagged after its creation.
func (r Resource) unchanged(now Resource) bool {
	return r.same(now) && maps.Equal(now.Tags, r.Tags)
}

func newResource(kind Kind, id *string, all map[string]*string) Resource {
	r := Resource{Kind: kind, Tags: tags.FromSDK(all)}
	r.ID, _ = resourceid.Parse(arm.Value(id)) // an entry without an ID matches nothing
	if created, ok := tags.CreatedAt(r.Tags); ok {
		r.Created = created
	}
	return r
}

// FromNIC reads the SDK's form of a NIC.
func FromNIC(nic *armnetwork.Interface) Resource {
	r := newResource(NIC, nic.ID, nic.Tags)
	p := arm.Value(nic.Properties)
	r.UID = arm.Value(p.ResourceGUID)
	r.attachmentKnown = nic.Properties != nil
	r.AttachedTo = cmp.Or(
		arm.Value(arm.Value(p.VirtualMachine).ID),
		arm.Value(arm.Value(p.PrivateEndpoint).ID),
		arm.Value(arm.Value(p.PrivateLinkService).ID),
	)
	if len(p.HostedWorkloads) > 0 {
		r.AttachedTo = cmp.Or(r.AttachedTo, "a hosted workload")
	}
	r.publicIPsKnown = len(p.IPConfigurations) > 0
	for _, config := range p.IPConfigurations {
		r.addIPConfiguration(arm.Value(config).Properties)
	}
	return r
}

func (r *Resource) addIPConfiguration(c *armnetwork.InterfaceIPConfigurationPropertiesFormat) {
	if c == nil || (c.PublicIPAddress != nil && c.PublicIPAddress.ID == nil) {
		r.publicIPsKnown = false
		return
	}
	if r.PrivateIP == "" || arm.Value(c.Primary) {
		r.PrivateIP = arm.Value(c.PrivateIPAddress)
	}
	if ip := c.PublicIPAddress; ip != nil {
		option := arm.Value(arm.Value(ip.Properties).DeleteOption)
		r.PublicIPs = append(r.PublicIPs, Address{ID: *ip.ID, Delete: option == armnetwork.DeleteOptionsDelete})
	}
}

func fromPublicIP(ip *armnetwork.PublicIPAddress) Resource {
	r := newResource(PublicIP, ip.ID, ip.Tags)
	p := arm.Value(ip.Properties)
	r.UID = arm.Value(p.ResourceGUID)
	r.attachmentKnown = ip.Properties != nil
	r.AttachedTo = cmp.Or(arm.Value(arm.Value(p.IPConfiguration).ID), arm.Value(arm.Value(p.NatGateway).ID))
	return r
}

func fromDisk(disk *armcompute.Disk) Resource {
	r := newResource(Disk, disk.ID, disk.Tags)
	p := arm.Value(disk.Properties)
	r.UID = arm.Value(p.UniqueID)
	r.Created = arm.Value(p.TimeCreated)
	r.OSDisk = p.OSType != nil
	origin := string(arm.Value(arm.Value(p.CreationData).CreateOption))
	r.Copied = !strings.EqualFold(origin, "Empty") && !strings.EqualFold(origin, "FromImage")
	r.attachmentKnown = p.DiskState != nil || disk.ManagedBy != nil
	r.AttachedTo = arm.Value(disk.ManagedBy)
	if state := arm.Value(p.DiskState); state != "" && state != armcompute.DiskStateUnattached {
		r.AttachedTo = cmp.Or(r.AttachedTo, "something: its state is "+string(state))
	}
	return r
}

// inspectable reports whether Inspect can read the resource.
func inspectable(id resourceid.ID) bool {
	return id.Is(resourceid.NIC) || id.Is(resourceid.PublicIP) || id.Is(resourceid.Disk)
}

// Inspect reads one NIC, public IP or disk. A reply that does not show whether
// it is attached is a transient error.
func Inspect(ctx context.Context, azure *arm.Subscription, id resourceid.ID) (Resource, error) {
	r, err := get(ctx, azure, id)
	switch {
	case err != nil:
		return Resource{}, err
	case r.ID.Name == "":
		return Resource{}, armerror.IncompleteReply(id.Name, "its id")
	case !r.attachmentKnown:
		return Resource{}, armerror.IncompleteReply(id.Name, "what it is attached to")
	}
	return r, nil
}

func get(ctx context.Context, azure *arm.Subscription, id resourceid.ID) (Resource, error) {
	switch {
	case id.Is(resourceid.NIC):
		resp, err := azure.NICs.Get(ctx, id.ResourceGroup, id.Name, nil)
		return FromNIC(&resp.Interface), err
	case id.Is(resourceid.PublicIP):
		resp, err := azure.PublicIPs.Get(ctx, id.ResourceGroup, id.Name, nil)
		return fromPublicIP(&resp.PublicIPAddress), err
	case id.Is(resourceid.Disk):
		resp, err := azure.Disks.Get(ctx, id.ResourceGroup, id.Name, nil)
		return fromDisk(&resp.Disk), err
	}
	return Resource{}, fmt.Errorf("%s is not a NIC, public IP or disk", id)
}

// Inventory lists the resources of the given kinds in a resource group.
func Inventory(ctx context.Context, azure *arm.Subscription, resourceGroup string, kinds ...Kind) ([]Resource, error) {
	var all []Resource
	for _, kind := range kinds {
		var err error
		switch kind {
		case NIC:
			all, err = collect(all, FromNIC, arm.Each(ctx, azure.NICs.NewListPager(resourceGroup, nil),
				func(p armnetwork.InterfacesClientListResponse) []*armnetwork.Interface { return p.Value }))
		case PublicIP:
			all, err = collect(all, fromPublicIP, arm.Each(ctx, azure.PublicIPs.NewListPager(resourceGroup, nil),
				func(p armnetwork.PublicIPAddressesClientListResponse) []*armnetwork.PublicIPAddress { return p.Value }))
		case Disk:
			all, err = collect(all, fromDisk, arm.Each(ctx, azure.Disks.NewListByResourceGroupPager(resourceGroup, nil),
				func(p armcompute.DisksClientListByResourceGroupResponse) []*armcompute.Disk { return p.Value }))
		}
		if err != nil {
			return nil, fmt.Errorf("listing each %s in %s: %w", kind, resourceGroup, err)
		}
	}
	return all, nil
}

func collect[T any](all []Resource, read func(*T) Resource, items iter.Seq2[*T, error]) ([]Resource, error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		if r := read(item); r.ID.Name != "" {
			all = append(all, r)
		}
	}
	return all, nil
}

func deleteResource(ctx context.Context, azure *arm.Subscription, r Resource) error {
	// A blind repeat could meet a new resource of the same name.
	noRetry, group, name := arm.NoRetry(ctx), r.ID.ResourceGroup, r.ID.Name
	switch r.Kind {
	case NIC:
		return arm.Begun(azure.NICs.BeginDelete(noRetry, group, name, nil))(ctx)
	case PublicIP:
		return arm.Begun(azure.PublicIPs.BeginDelete(noRetry, group, name, nil))(ctx)
	default:
		return arm.Begun(azure.Disks.BeginDelete(noRetry, group, name, nil))(ctx)
	}
}
