package teardown

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"

	"github.com/azscaler/azscaler/internal/azure/arm"
	"github.com/azscaler/azscaler/internal/azure/armerror"
	"github.com/azscaler/azscaler/internal/azure/resourceid"
	"github.com/azscaler/azscaler/internal/config/tags"
)

// The evidence that more than one kind of part can have.
const (
	reasonDeleteOption = "its delete option says so"
	reasonTagged       = "it has the cluster's ownership tag"
	reasonDeclared     = "the pool's template declares it"
	reasonNotOwned     = "nothing shows that the VM owns it"
	reasonVolume       = "it is a persistent volume"
	reasonCopy         = "it is a copy, and has its tags from another disk"
)

// Plan reads a VM and its parts. A VM that does not exist is a not-found error.
// A reply that lacks what the plan depends on is a transient error, because a VM
// deleted on such a plan would take the only references to its parts with it.
func (e *Engine) Plan(ctx context.Context, id resourceid.ID, declared Declared) (*Plan, error) {
	azure, err := e.client.Subscription(id.Subscription)
	if err != nil {
		return nil, err
	}
	vm, err := azure.VMs.Get(ctx, id.ResourceGroup, id.Name, nil)
	if err != nil {
		return nil, fmt.Errorf("reading VM %s: %w", id.Name, armerror.NotSent(err))
	}
	if field := missingFromVM(&vm.VirtualMachine); field != "" {
		return nil, armerror.IncompleteReply("VM "+id.Name, field)
	}
	p := planner{engine: e, azure: azure, Plan: &Plan{
		VM: id, UID: *vm.Properties.VMID, declared: declared,
		subscription: id.Subscription, owner: e.owner, model: vm.Properties, etag: vm.Etag,
	}}
	storage, nics := vm.Properties.StorageProfile, vm.Properties.NetworkProfile.NetworkInterfaces
	for _, ref := range nics {
		if err := p.addNIC(ctx, ref); err != nil {
			return nil, err
		}
	}
	if err := p.addOSDisk(ctx, storage.OSDisk); err != nil {
		return nil, err
	}
	for _, disk := range storage.DataDisks {
		if err := p.addDataDisk(ctx, disk, storage.DataDisks); err != nil {
			return nil, err
		}
	}
	if hasOwnIdentity(&vm.VirtualMachine) {
		p.principal = arm.Value(vm.Identity.PrincipalID)
	}
	if err := p.addRoleAssignments(ctx, azure); err != nil {
		return nil, err
	}
	p.chooseAnchor(nics)
	return p.Plan, nil
}

func hasOwnIdentity(vm *armcompute.VirtualMachine) bool {
	return strings.Contains(string(arm.Value(arm.Value(vm.Identity).Type)), "SystemAssigned")
}

// planner adds parts to a plan. Its methods rely on missingFromVM having found nothing.
type planner struct {
	*Plan
	engine *Engine
	azure  *arm.Subscription
}

// readOrListed is like read, but takes the part from a recent listing if there is one. It is
// for NICs and OS disks. A data disk's tags decide whether it is kept, so that is always read.
func (p planner) readOrListed(ctx context.Context, kind Kind, text string) (r Resource, exists bool, err error) {
	if id, err := resourceid.Parse(text); err == nil {
		if r, listed := p.engine.listedPart(p.azure, kind, id, p.VM); listed {
			return r, true, nil
		}
	}
	return p.read(ctx, text)
}

// read asks Azure for a part. One that is already gone is not an error.
func (p planner) read(ctx context.Context, text string) (r Resource, exists bool, err error) {
	id, err := resourceid.Parse(text)
	if err != nil {
		return Resource{}, false, fmt.Errorf("VM %s: %w", p.VM.Name, err)
	}
	r, err = Inspect(ctx, p.azure, id)
	if armerror.Is(err, armerror.NotFound) {
		return Resource{}, false, nil
	}
	if err != nil {
		return Resource{}, false, fmt.Errorf("reading %s of VM %s: %w", id.Name, p.VM.Name, armerror.NotSent(err))
	}
	if r.UID == "" {
		return Resource{}, false, armerror.IncompleteReply(id.Name, "its unique ID")
	}
	return r, true, nil
}

func (p planner) tagged(r Resource) bool {
	return !r.Copied && p.declared.Cluster != "" && strings.EqualFold(tags.Get(r.Tags, tags.Cluster), p.declared.Cluster)
}

func (p planner) addNIC(ctx context.Context, ref *armcompute.NetworkInterfaceReference) error {
	r, exists, err := p.readOrListed(ctx, NIC, *ref.ID)
	if err != nil || !exists {
		return err
	}
	if !r.publicIPsKnown {
		return armerror.IncompleteReply("NIC "+r.ID.Name, "ipConfigurations")
	}
	nic := p.add(Part{
		Kind: NIC, ID: *ref.ID, Reason: "the VM references it", uid: r.UID, stillOurs: r.same,
		cascades: arm.Value(arm.Value(ref.Properties).DeleteOption) == armcompute.DeleteOptionsDelete,
	})
	for _, address := range r.PublicIPs {
		if err := p.addPublicIP(ctx, nic, address); err != nil {
			return err
		}
	}
	return nil
}

func (p planner) addPublicIP(ctx context.Context, nic *Part, address Address) error {
	r, exists, err := p.read(ctx, address.ID)
	if err != nil || !exists {
		return err
	}
	part := Part{Kind: PublicIP, ID: address.ID, Parent: nic, uid: r.UID}
	switch {
	case address.Delete:
		part.Reason = reasonDeleteOption
	case p.tagged(r):
		part.Reason = reasonTagged
	case p.declared.PublicIP != nil && p.declared.PublicIP(p.VM.Name, r.ID.Name):
		part.Reason = reasonDeclared
	default:
		part.Keep, part.Reason = true, reasonNotOwned
	}
	p.add(part)
	return nil
}

// diskPart has no ID for a disk that Azure never got as far as creating.
func diskPart(
	managed *armcompute.ManagedDiskParameters, vhd *armcompute.VirtualHardDisk, option *armcompute.DiskDeleteOptionTypes,
) Part {
	if uri := arm.Value(arm.Value(vhd).URI); uri != "" {
		return Part{Kind: Blob, ID: uri}
	}
	return Part{
		Kind: Disk, ID: arm.Value(arm.Value(managed).ID),
		cascades: arm.Value(option) == armcompute.DiskDeleteOptionTypesDelete,
	}
}

// onlyAttached reports whether a disk existed before its VM.
func onlyAttached(option *armcompute.DiskCreateOptionTypes) bool {
	return strings.EqualFold(string(arm.Value(option)), "Attach")
}

func (p planner) addOSDisk(ctx context.Context, disk *armcompute.OSDisk) error {
	part := diskPart(disk.ManagedDisk, disk.Vhd, disk.DeleteOption)
	if part.ID == "" || disk.DiffDiskSettings != nil { // an ephemeral disk has an ID, but is not a resource
		return nil
	}
	if part.Kind == Disk {
		r, exists, err := p.readOrListed(ctx, Disk, part.ID)
		if err != nil || !exists {
			return err
		}
		part.uid, part.stillOurs = r.UID, r.same
	}
	switch {
	case !onlyAttached(disk.CreateOption):
		part.Reason = "it is the OS disk, created with the VM"
	case part.cascades:
		part.Reason = reasonDeleteOption
	default:
		part.Keep, part.Reason = true, "the OS disk existed before the VM and was only attached"
	}
	p.add(part)
	return nil
}

func (p planner) addDataDisk(ctx context.Context, disk *armcompute.DataDisk, all []*armcompute.DataDisk) error {
	part := diskPart(disk.ManagedDisk, disk.Vhd, disk.DeleteOption)
	if part.ID == "" {
		return nil
	}
	// A blob has no tags, so only the disk's name can show that it is a persistent volume.
	r := Resource{Kind: Disk, ID: resourceid.ID{Name: arm.Value(disk.Name)}}
	if part.Kind == Disk {
		managed, exists, err := p.read(ctx, part.ID)
		if err != nil || !exists {
			return err
		}
		r = managed
		part.uid, part.stillOurs = managed.UID, managed.same
	}
	switch {
	case r.Volume():
		part.Keep, part.Reason = true, reasonVolume
		if part.cascades {
			part.cascades = false
			disk.DeleteOption = new(armcompute.DiskDeleteOptionTypesDetach)
			p.update().StorageProfile = &armcompute.StorageProfile{DataDisks: all}
		}
	case part.cascades:
		part.Reason = reasonDeleteOption
	case p.tagged(r):
		part.Reason = reasonTagged
	case !onlyAttached(disk.CreateOption) && p.declared.DiskLUN != nil && p.declared.DiskLUN(*disk.Lun):
		part.Reason = reasonDeclared
	default:
		part.Keep, part.Reason = true, reasonNotOwned
	}
	p.add(part)
	return nil
}

// chooseAnchor picks the part that will carry the notes on blobs and role
// assignments. It has to outlive the VM, so a NIC is kept from cascading if need be.
func (p *Plan) chooseAnchor(nics []*armcompute.NetworkInterfaceReference) {
	if !slices.ContainsFunc(p.Parts, (*Part).noted) {
		return
	}
	for _, part := range p.Parts {
		if (part.Kind == NIC || part.Kind == Disk) && part.takesMark() {
			part.anchor = true
			return
		}
	}
	first := p.Parts[0]
	for _, ref := range nics {
		if *ref.ID == first.ID && ref.Properties != nil {
			first.anchor, first.cascades = true, false
			ref.Properties.DeleteOption = new(armcompute.DeleteOptionsDetach)
			p.update().NetworkProfile = &armcompute.NetworkProfile{NetworkInterfaces: nics}
			return
		}
	}
	p.Warnings = append(p.Warnings,
		"the VM has no NIC or managed disk to carry a note, so a restart would not finish its clean-up")
}
