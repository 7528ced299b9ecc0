package azuresim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const backendPoolsPath = "properties.backendAddressPools"

// backendPool finds a pool in a load balancer, which may be nil.
func backendPool(balancer *resource, name string) object {
	if balancer == nil {
		return nil
	}
	return entryNamed(balancer.body, backendPoolsPath, name)
}

func entryNamed(body object, path, name string) object {
	for _, entry := range children(body, path) {
		if says(entry, "name", name) {
			return entry
		}
	}
	return nil
}

func (s *Sim) admitLoadBalancer(r *request, old *resource, body object) *failure {
	fill(body, "sku.name", "Basic")
	for _, pool := range children(body, backendPoolsPath) {
		assign(pool, "properties.backendIPConfigurations", nil) // membership is set on the NIC
	}
	frontends := ipConfigurations(typeLoadBalancer, body)
	for _, frontend := range frontends {
		if isInternal(frontend) == (text(frontend, "properties.publicIPAddress.id") != "") && !s.seeding {
			return badRequest("FrontendIPConfigurationHasNoSubnetOrPublicIP", "Frontend IP configuration %s must reference either a subnet or a public IP address.", text(frontend, "name"))
		}
		if before := namesake(old, frontend); before != nil && isInternal(before) != isInternal(frontend) {
			return badRequest("LoadBalancerFrontendIPConfigCannotSwitchBetweenPublicAndPrivate", "Frontend IP configuration %s cannot change between a subnet and a public IP address.", text(frontend, "name"))
		}
		if isInternal(frontend) != isInternal(frontends[0]) {
			return badRequest("LoadBalancerWithPublicAndPrivateFrontendsNotSupported", "Load balancer %s cannot have both internal and public frontends.", r.String())
		}
	}
	if old != nil {
		if !says(body, "sku.name", text(old.body, "sku.name")) {
			return badRequest("LoadBalancerSkuCannotBeChanged", "The sku of load balancer %s cannot be changed from %s.", old.id, text(old.body, "sku.name"))
		}
		if f := s.checkPoolsUnused(old, body); f != nil {
			return f
		}
	}
	return cmp.Or(checkRules(r, body), s.admitConfigurations(r, old, body))
}

func isInternal(frontend object) bool { return text(frontend, "properties.subnet.id") != "" }

// checkRules refuses rules that name what the load balancer lacks, or that share a frontend port.
func checkRules(r *request, body object) *failure {
	var listeners []string
	for _, rule := range children(body, "properties.loadBalancingRules") {
		for _, field := range []string{"frontendIPConfiguration", "backendAddressPool", "probe"} {
			id := text(rule, "properties."+field+".id")
			name, own := strings.CutPrefix(lower(id), lower(r.String()+"/"+field+"s/"))
			if id != "" && (!own || entryNamed(body, "properties."+field+"s", name) == nil) {
				return missingReference(r, id)
			}
		}
		port, _ := number(rule, "properties.frontendPort")
		listener := lower(fmt.Sprint(text(rule, "properties.frontendIPConfiguration.id"), text(rule, "properties.protocol"), port))
		if slices.Contains(listeners, listener) {
			return badRequest("RulesUseSameFrontendPortAndProtocol", "Rule %s uses the same frontend, protocol and port %d as another rule.", text(rule, "name"), port)
		}
		listeners = append(listeners, listener)
	}
	return nil
}

// checkPoolsUnused refuses to remove a backend pool that has members. next is the load balancer's new body, if any.
func (s *Sim) checkPoolsUnused(balancer *resource, next object) *failure {
	for _, pool := range children(balancer.body, backendPoolsPath) {
		if users := s.users.get(text(pool, "id")); len(users) > 0 && entryNamed(next, backendPoolsPath, text(pool, "name")) == nil {
			return badRequest("LoadBalancerBackendAddressPoolInUse", "Backend address pool %s is in use by %s and cannot be deleted.", text(pool, "id"), users[0].id)
		}
	}
	return nil
}

func (s *Sim) backendPoolViews(balancer *resource) []any {
	views := []any{}
	for _, pool := range children(balancer.body, backendPoolsPath) {
		view := clone(pool)
		view["etag"] = balancer.etag()
		if members := s.members(text(pool, "id")); len(members) > 0 {
			assign(view, "properties.backendIPConfigurations", members)
		}
		views = append(views, view)
	}
	return views
}

// getBackendPools serves one backend pool or the list of them.
func (s *Sim) getBackendPools(r *request) (reply, *failure) {
	balancer := s.find(r.path(2))
	if balancer == nil {
		return reply{}, refuse(http.StatusNotFound, "ResourceNotFound", "The Resource '%s' was not found.", r.path(2))
	}
	list := object{"value": s.backendPoolViews(balancer)}
	if !r.isResource() {
		return success(list)
	}
	if pool := entryNamed(list, "value", r.name()); pool != nil {
		return success(pool)
	}
	return reply{}, refuse(http.StatusNotFound, "NotFound", "Resource %s not found.", r.String())
}
