#include "plugins/devices/claim_resolver.h"

#include <algorithm>
#include <chrono>

namespace berth::devices {
namespace {

constexpr std::size_t kMaxClaimsPerPod = 128;  // Bounds the depth of the search.

// filterTimeout bounds a search in steps and not in time, so that decisions do not depend on the machine's speed.
std::int64_t steps_per_node(const Settings& timeout) {
  constexpr std::int64_t kMost = 2'000'000;
  const Duration given = timeout.duration(std::chrono::seconds(10));
  if (given < Duration()) timeout.reject("must be zero or positive");
  return given == Duration() ? kMost : std::clamp<std::int64_t>(given / std::chrono::microseconds(10), 500, kMost);
}

// What a pod that waits for the node keeps from others. If it cannot have its devices yet, that is every device that it
// could use, just as no cpu is left for others on a node that is short of a nominee's.
Uses kept_on(const NodeInfo& node, const PodDevices& devices) {
  Feasibility& feasibility = *devices.feasibility;
  const NodeFit::Kind fit = feasibility.search_on(node).kind;
  Uses kept;
  if (fit == NodeFit::Kind::kFits) {
    for (const PodDevices::Claim& claim : devices.allocate_on(node).value_or(std::vector<PodDevices::Claim>())) {
      if (claim.made) std::ranges::move(claim.made->uses(), std::back_inserter(kept));
    }
  } else if (fit != NodeFit::Kind::kTooFewMatch) {
    const Need& need = feasibility.need();
    const Supply supply = feasibility.whole_supply_on(node);
    for (const Offer& offer : supply.offers) {
      const auto may_use = [&](const Need::Step& step) {
        const auto choices = std::span(need.choices).subspan(step.first_choice, step.end_choice - step.first_choice);
        return !step.request->is_void_on(*node.node) && std::ranges::any_of(choices, [&](const Need::Choice& each) {
          return !each.option->admin_access && each.recall(*offer.description) == Match::kYes;
        });
      };
      if (!offer.is_taken && std::ranges::any_of(need.steps, may_use)) kept.push_back({offer.id()});
    }
  }
  return kept;
}

}  // namespace

ClaimResolver::ClaimResolver(Handle& handle, const Settings& args)
    : handle_(handle),
      cluster_(handle.cluster()),
      inventory_(cluster_.index<Inventory>()),
      classes_(cluster_.index<ClassIndex>()),
      users_(cluster_.index<ClaimUsers>()),
      writer_(cluster_.index<ClaimWriter>()),
      options_{steps_per_node(args["filterTimeout"]), handle.release().at_least(35)},
      binding_timeout_(args["bindingTimeout"].duration(std::chrono::minutes(10))) {
  if (binding_timeout_ < std::chrono::seconds(1)) args["bindingTimeout"].reject("must be at least 1s");
  // No index may be made in the midst of a change, which is when a column may first ask.
  cluster_.index<PinIndex>();
}

void ClaimResolver::add_distant_nominees(const Pod& pod, PodDevices& devices) {
  if (!devices.feasibility) return;
  std::vector<const Cluster::Placement*> nominations;
  for (const auto& [uid, each] : cluster_.nominees()) {
    const NodeInfo& node = cluster_.node(each.node);
    if (node.node && competes(*each.pod, pod) && devices.feasibility->key_on(node).spans_nodes)
      nominations.push_back(&each);
  }
  std::ranges::sort(nominations, {},
                    [](const Cluster::Placement* each) -> const std::string& { return each->pod->uid; });
  Inventory::Supposition supposition(inventory_);
  std::vector<Ptr<ResourceClaim>> served = devices.unallocated;
  for (const Cluster::Placement* each : nominations) {
    Uses kept = keep_for(*each->pod, each->node, served);
    if (!kept.empty())
      supposition.count(devices.kept_for_nominees.emplace_back(each->pod.get(), std::move(kept)).second, 1);
  }
}

NodeFit ClaimResolver::fit_on(const NodeInfo& node, const PodMoves& moves, const PodDevices& subject) {
  Feasibility& feasibility = *subject.feasibility;
  const auto search = [&] {
    Inventory::Supposition supposition(inventory_);
    suppose(moves, subject, supposition);
    return feasibility.search_on(node);
  };
  if (!moves.empty()) return search();
  if (subject.kept_for_nominees.empty()) return feasibility.on(node);
  const SupplyKey& key = feasibility.key_on(node);
  if (!key.spans_nodes) return feasibility.on(node);
  const auto [known, is_new] = subject.fits_by_key.try_emplace(key.words);
  return is_new ? known->second = search() : known->second;
}

// Adds the pod's claims to `served`, so that a claim that several pods share is allocated once.
Uses ClaimResolver::keep_for(const Pod& pod, NodeId node, std::vector<Ptr<ResourceClaim>>& served) {
  PodDevices devices;
  const auto is_served = [&](const Ptr<ResourceClaim>& claim) { return std::ranges::count(served, claim) != 0; };
  if (!resolve(pod, devices).ok() || std::ranges::all_of(devices.unallocated, is_served)) return {};
  std::ranges::copy(devices.unallocated, std::back_inserter(served));
  // Otherwise, whether several pods fit would depend on the order in which they are asked about.
  devices.spares_other_nodes = devices.feasibility->key_on(cluster_.node(node)).spans_nodes;
  return kept_on(cluster_.node(node), devices);
}

void ClaimResolver::suppose(const PodMoves& moves, const PodDevices& subject, Inventory::Supposition& supposition) {
  for (const Ptr<ResourceClaim>& claim : users_.freed_by(moves.removed)) {
    if (std::ranges::count(subject.claims, claim, &PodDevices::Claim::object) == 0)
      supposition.count(claim->uses(), -1);
  }
  for (const auto& kept : subject.kept_for_nominees) {
    if (std::ranges::none_of(moves.added, [&](const auto& each) { return each.first->uid == kept.first->uid; }))
      supposition.count(kept.second, 1);
  }
  if (moves.added.empty()) return;
  std::vector<Ptr<ResourceClaim>> served = subject.unallocated;
  for (const auto& [pod, node] : moves.added) supposition.count(keep_for(*pod, node, served), 1);
}

Status ClaimResolver::resolve(const Pod& pod, PodDevices& devices) {
  std::vector<Ptr<ResourceClaim>> claims;
  if (Status status = find_claims(cluster_, pod, claims); !status.ok()) {
    if (!classes_.empty()) return status;
    return Status::unresolvable(status.message() + ", and Berth sees no DeviceClass of " + std::string(kApiVersion));
  }
  if (claims.size() > kMaxClaimsPerPod)
    return Status::unresolvable("Berth supports at most " + std::to_string(kMaxClaimsPerPod) + " claims for one pod");
  const Ptr<ResourceClaim> extended = classes_.extended_claim(pod);
  if (extended && extended->terminating)
    return Status::unresolvable("resourceclaim \"" + extended->name + "\" is being deleted");
  if (extended) claims.push_back(extended);
  for (Ptr<ResourceClaim>& claim : claims) {
    if (Status status = check_claim(*claim); !status.ok()) return status;
    Ptr<Allocation> allocation = claim->allocation ? claim->allocation : writer_.reserved_allocation(*claim);
    if (!allocation) devices.unallocated.push_back(claim);
    const bool has_failed = claim->has_failed_to_bind(handle_.now(), binding_timeout_);
    const bool is_extended = claim == extended;
    devices.claims.push_back({std::move(claim), std::move(allocation), is_extended, has_failed});
  }
  devices.shortens_config = handle_.release().at_least(37);
  return devices.unallocated.empty() ? Status::success() : find_feasibility(devices);
}

Status ClaimResolver::check_claim(const ResourceClaim& claim) const {
  const auto refusal = [&](const std::string& cause) {
    return Status::unresolvable("resource claim " + claim.key() + cause);
  };
  if (!claim.unreadable.empty()) return refusal(" cannot be read: " + claim.unreadable);
  if (claim.allocation) return Status::success();
  if (!claim.spec->unsupported.empty())
    return refusal(" uses " + claim.spec->unsupported + ", which Berth does not support");
  return writer_.is_writing(claim) ? refusal(" is in the process of being allocated") : Status::success();
}

Status ClaimResolver::find_feasibility(PodDevices& devices) {
  need_key_ = std::to_string(classes_.revision());
  for (const Ptr<ResourceClaim>& claim : devices.unallocated)
    need_key_.append(1, ' ').append(std::to_string(claim->spec->key.size())).append(1, ' ').append(claim->spec->key);
  std::shared_ptr<Feasibility>& recent = recent_needs_[need_key_];
  if (!recent) {
    std::vector<Ptr<ClaimSpec>> specs;
    for (const Ptr<ResourceClaim>& claim : devices.unallocated) {
      if (Status status = check_classes(*specs.emplace_back(claim->spec)); !status.ok()) return status;
    }
    // A column may still hold the answers for a need that is no longer recent.
    recent = needs_.get(need_key_, [&] {
      const auto find_class = [&](const std::string& name) { return cluster_.get<DeviceClass>("", name); };
      return std::make_shared<Feasibility>(Need(std::move(specs), find_class, inventory_.catalog()), cluster_,
                                           options_);
    });
  }
  devices.feasibility = recent;
  return Status::success();
}

Status ClaimResolver::check_classes(const ClaimSpec& spec) const {
  for (const Request& request : spec.requests) {
    for (const Option& option : request.options) {
      const Ptr<DeviceClass> found = cluster_.get<DeviceClass>("", option.class_name);
      const auto refusal = [&](const std::string& cause) {
        return Status::unresolvable("request " + option.name + ": device class " + option.class_name + cause);
      };
      if (!found) return refusal(" does not exist");
      if (!found->unreadable.empty()) return refusal(" cannot be read: " + found->unreadable);
      if (!found->unsupported.empty()) return refusal(" uses " + found->unsupported + ", which Berth does not support");
    }
  }
  return Status::success();
}

}  // namespace berth::devices
