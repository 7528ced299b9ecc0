package azuresim

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// limit is a token bucket's size and its refill per period.
type limit struct{ size, refill float64 }

// policy is a resource provider's buckets for one kind of call. A zero limit is no bucket.
type policy struct {
	name         string
	period       time.Duration
	resource     limit
	subscription limit
}

func computePolicy(name string, resource, subscription limit) *policy {
	return &policy{name: name, period: time.Minute, resource: resource, subscription: subscription}
}

var (
	createSetPolicy      = computePolicy("CreateVMScaleSet", limit{12, 4}, limit{375, 125})
	updateSetPolicy      = computePolicy("VMScaleSetActions", limit{12, 4}, limit{1500, 500})
	setActionPolicy      = computePolicy("VMScaleSetActions", limit{}, limit{1500, 500})
	deleteSetPolicy      = computePolicy("DeleteVMScaleSet", limit{12, 4}, limit{525, 175})
	getSetPolicy         = computePolicy("GetVMScaleSet", limit{36, 12}, limit{2400, 800})
	listSetsPolicy       = computePolicy("HighCostGetVMScaleSet", limit{}, limit{1080, 360})
	listInstancesPolicy  = computePolicy("HighCostGetVMScaleSet", limit{30, 10}, limit{1080, 360})
	getInstancePolicy    = computePolicy("GetVMScaleSetVM", limit{36, 12}, limit{6000, 2000})
	updateInstancePolicy = computePolicy("UpdateVMScaleSetVM", limit{12, 4}, limit{1500, 500})
	deleteInstancePolicy = computePolicy("DeleteVMScaleSetVM", limit{12, 4}, limit{1500, 500})
	createVMPolicy       = computePolicy("PutVM", limit{12, 4}, limit{1500, 500})
	updateVMPolicy       = computePolicy("UpdateVM", limit{12, 4}, limit{1500, 500})
	deleteVMPolicy       = computePolicy("DeleteVM", limit{12, 4}, limit{1500, 500})
	getVMPolicy          = computePolicy("LowCostGet", limit{36, 12}, limit{24000, 8000})
	listVMsPolicy        = computePolicy("HighCostGet", limit{}, limit{900, 300})
	pollPolicy           = computePolicy("GetOperation", limit{45, 15}, limit{15000, 5000})
	usagePolicy          = computePolicy("GetSubscriptionInfo", limit{}, limit{360, 120})
	// These two are charged per VM. Their refill is not documented; a third a minute follows the others.
	batchPolicy = computePolicy("VMScaleSetBatchedVMRequests", limit{}, limit{6000, 2000})
	viewsPolicy = computePolicy("VMScaleSetVMViews", limit{}, limit{30000, 10000})

	networkReadPolicy  = &policy{name: "NetworkReads", period: 5 * time.Minute, subscription: limit{10000, 10000}}
	networkWritePolicy = &policy{name: "NetworkWrites", period: 5 * time.Minute, subscription: limit{1000, 1000}}
	putAgentPoolPolicy = &policy{name: "PutAgentPool", period: time.Minute, resource: limit{20, 1}}
	aksPollPolicy      = &policy{name: "AKSOperationStatus", period: time.Second, subscription: limit{200, 2}}
	aksPolicy          = &policy{name: "AKSDefault", period: time.Second, subscription: limit{60, 1}}
)

type bucketKey struct{ name, owner string }

type bucket struct {
	limit
	name     string
	period   time.Duration
	tokens   float64
	refilled time.Time
}

// bucket returns a bucket with what it has earned by now. It starts full.
func (s *Sim) bucket(name, owner string, l limit, period time.Duration) *bucket {
	key := bucketKey{name, lower(owner)}
	b := s.buckets[key]
	if b == nil {
		b = &bucket{limit: l, name: name, period: period, tokens: l.size, refilled: s.now}
		s.buckets[key] = b
	}
	elapsed := s.now.Sub(b.refilled)
	if !s.switches.ContinuousRefill {
		elapsed = elapsed.Truncate(period)
	}
	b.tokens = min(b.size, b.tokens+b.refill*float64(elapsed)/float64(period))
	b.refilled = b.refilled.Add(elapsed)
	return b
}

// shortfall is how long until the bucket can pay cost.
func (s *Sim) shortfall(b *bucket, cost float64) time.Duration {
	const rounding = 1e-9
	switch {
	case b.tokens+rounding >= cost || s.switches.Unthrottled:
		return 0
	case s.switches.ContinuousRefill:
		return max(time.Millisecond, time.Duration((cost-b.tokens)/b.refill*float64(b.period)))
	}
	return b.refilled.Add(b.period).Sub(s.now)
}

func (s *Sim) spend(b *bucket, cost float64) {
	b.tokens = max(0, b.tokens-cost)
	if low, seen := s.lowest[b.name]; !seen || b.tokens/b.size < low {
		s.lowest[b.name] = b.tokens / b.size
	}
}

// throttle charges Resource Manager's bucket and then the provider's.
func (s *Sim) throttle(r *request, route route, header http.Header) *failure {
	class, l := "Writes", limit{200, 10}
	switch r.method {
	case http.MethodGet, http.MethodHead:
		class, l = "Reads", limit{250, 25}
	case http.MethodDelete:
		class = "Deletes"
	}
	front := s.bucket("ARM"+class, r.subscription, l, time.Second)
	delay := s.shortfall(front, 1)
	if delay == 0 {
		s.spend(front, 1)
	}
	header.Set("x-ms-ratelimit-remaining-subscription-"+class, strconv.Itoa(int(front.tokens)))
	// The bucket of all principals is 15 times the size, and nobody else draws on it here.
	header.Set("x-ms-ratelimit-remaining-subscription-global-"+class, strconv.Itoa(int(14*l.size+front.tokens)))
	if delay > 0 {
		f := refuse(http.StatusTooManyRequests, "SubscriptionRequestsThrottled",
			"Number of '%s' requests for subscription '%s' exceeded the limit.", lower(class), r.subscription)
		f.retryAfter = delay
		return f
	}
	if route.policy == nil {
		return nil
	}
	return s.throttleProvider(r, route.policy, header)
}

func (s *Sim) throttleProvider(r *request, p *policy, header http.Header) *failure {
	owner := r.path(len(r.parts) / 2 * 2)
	if r.method == http.MethodPut && s.find(owner) != nil {
		switch p {
		case createSetPolicy:
			p = updateSetPolicy
		case createVMPolicy:
			p = updateVMPolicy
		}
	}
	type charge struct {
		*bucket
		cost float64
	}
	var charges []charge
	if p.subscription.size > 0 {
		charges = append(charges, charge{s.bucket(p.name+"SubscriptionMaximum", r.subscription, p.subscription, p.period), 1})
	}
	if p.resource.size > 0 {
		charges = append(charges, charge{s.bucket(p.name+"Resource", owner, p.resource, p.period), 1})
	}
	if perVM, count := s.perVMCharge(r, p, owner); perVM != nil {
		charges = append(charges, charge{s.bucket(perVM.name+"SubscriptionMaximum", r.subscription, perVM.subscription, perVM.period), float64(count)})
		header.Set("x-ms-request-charge", strconv.Itoa(count))
	}

	var f *failure
	for _, c := range charges {
		if delay := s.shortfall(c.bucket, c.cost); delay > 0 && (f == nil || delay > f.retryAfter) {
			f = s.throttled(r, c.bucket)
			f.retryAfter = delay
		}
	}
	var remaining []string
	for _, c := range charges {
		if f == nil {
			s.spend(c.bucket, c.cost)
		}
		remaining = append(remaining, "Microsoft.Compute/"+c.name+";"+strconv.Itoa(int(c.tokens)))
	}
	if strings.EqualFold(r.namespace, "Microsoft.Compute") {
		if p == updateSetPolicy || p == setActionPolicy {
			remaining = append(remaining, "Microsoft.Compute/VmssQueuedVMOperations;0") // a zero that is not exhaustion
		}
		header.Set("x-ms-ratelimit-remaining-resource", strings.Join(remaining, ","))
	}
	return f
}

// perVMCharge is the bucket that a scale-set call also pays for each VM that it touches, and their number.
func (s *Sim) perVMCharge(r *request, p *policy, owner string) (*policy, int) {
	res := s.find(owner)
	if res == nil || res.set == nil || r.decode() != nil {
		return nil, 0
	}
	switch {
	case p == listInstancesPolicy:
		return viewsPolicy, min(len(res.set.members), s.pageSize)
	case r.method == http.MethodPost:
		return batchPolicy, min(len(elements[string](r.body, "instanceIds")), maxSetSize)
	case p == updateSetPolicy:
		capacity, given := number(r.body, "sku.capacity")
		return batchPolicy, choose(given, min(max(capacity-res.set.capacity, res.set.capacity-capacity), maxSetSize), 0)
	}
	return nil, 0
}

func (s *Sim) throttled(r *request, b *bucket) *failure {
	switch lower(r.namespace) {
	case "microsoft.containerservice":
		return refuse(http.StatusTooManyRequests, "Throttled", "The %s request limit has been exceeded.", b.name)
	case "microsoft.network":
		return refuse(http.StatusTooManyRequests, "TooManyRequests", "The %s request limit has been exceeded.", b.name)
	}
	window, _ := json.Marshal(object{ // strings and numbers always encode
		"operationGroup": b.name, "startTime": timestamp(b.refilled), "endTime": timestamp(b.refilled.Add(b.period)),
		"allowedRequestCount": b.size, "measuredRequestCount": b.size + 1,
	})
	f := refuse(http.StatusTooManyRequests, "OperationNotAllowed",
		"The server rejected the request because too many requests have been received for this subscription.")
	f.Details = []*failure{{Code: "TooManyRequests", Target: b.name, Message: string(window)}}
	f.Inner = object{"internalErrorCode": "TooManyRequestsReceived"}
	f.unwrapped = true
	return f
}
