#include <algorithm>

#include "framework/json/selectors.h"
#include "plugins/devices/decoders.h"

namespace berth::devices {
namespace {

constexpr std::size_t kMaxListLength = 32;  // Of requests, constraints, selectors and config.
constexpr std::size_t kMaxAlternatives = 8;

template <class Decode>
auto decode_list(const Field& list, std::size_t most, Decode&& decode) {
  std::vector<decltype(decode(list))> items;
  list.for_each([&](const Field& item) {
    if (items.size() == most) list.reject("may have at most " + std::to_string(most) + " entries");
    items.push_back(decode(item));
  });
  return items;
}

std::string json_or_empty(const Field& field) {
  return field.present() ? simdjson::minify(field.raw()) : std::string();
}

void note_unknown(const Field& object, std::initializer_list<std::string_view> names, std::string& unsupported) {
  if (unsupported.empty()) unsupported = unknown_member(object, names);
}

std::vector<std::string> decode_selectors(const Field& owner, std::string& unsupported) {
  return decode_list(owner["selectors"], kMaxListLength, [&](const Field& selector) {
    const Field cel = selector["cel"];
    note_unknown(selector, {"cel"}, unsupported);
    note_unknown(cel, {"expression"}, unsupported);
    return unsupported.empty() ? cel["expression"].required_text() : std::string();
  });
}

std::string decode_opaque(const Field& config, std::string& unsupported) {
  const Field opaque = config["opaque"];
  note_unknown(opaque, {"driver", "parameters"}, unsupported);
  if (unsupported.empty()) (void)opaque["driver"].required_text();
  return json_or_empty(opaque);
}

Toleration decode_device_toleration(const Field& toleration, std::string& unsupported) {
  note_unknown(toleration, {"key", "operator", "value", "effect", "tolerationSeconds"}, unsupported);
  const Field effect = toleration["effect"];
  return {toleration["key"].text(), toleration["value"].text(),
          toleration["operator"].choice({"Equal", "Exists"}, 0) == 1,
          // No device has a taint with this effect, so it stands for "None".
          effect.view() == "None" ? TaintEffect::kPreferNoSchedule : decode_effect(effect)};
}

class SpecDecoder {
 public:
  Ptr<ClaimSpec> decode(const Field& spec) {
    know(spec, {"devices"});
    const Field devices = spec["devices"];
    know(devices, {"requests", "constraints", "config"});
    spec_.requests = decode_list(devices["requests"], kMaxListLength, [&](const Field& each) { return request(each); });
    spec_.constraints =
        decode_list(devices["constraints"], kMaxListLength, [&](const Field& each) { return constraint(each); });
    spec_.config = decode_list(devices["config"], kMaxListLength, [&](const Field& each) {
      know(each, {"requests", "opaque"});
      return ClaimConfig{request_names(each["requests"]), decode_opaque(each, spec_.unsupported)};
    });
    spec_.key = json_or_empty(devices["requests"]) + json_or_empty(devices["constraints"]);
    return std::make_shared<const ClaimSpec>(std::move(spec_));
  }

 private:
  void know(const Field& object, std::initializer_list<std::string_view> names) {
    note_unknown(object, names, spec_.unsupported);
  }

  Option option(const Field& given, std::string name) {
    if (std::ranges::count(names_, name) != 0) given.reject("the name " + name + " is used twice");
    know(given,
         {"name", "deviceClassName", "selectors", "allocationMode", "count", "adminAccess", "tolerations", "capacity"});
    Option decoded{names_.emplace_back(std::move(name)), given["deviceClassName"].required_text(),
                   decode_selectors(given, spec_.unsupported)};
    decoded.takes_all = given["allocationMode"].choice({"ExactCount", "All"}, 0) == 1;
    const Field count = given["count"];
    if (decoded.takes_all && count.int64() != 0) count.reject("must not be given with allocationMode All");
    if (count.int64() < 0) count.reject("must be at least 1");
    decoded.count = std::max<std::int64_t>(count.int64(), 1);
    decoded.admin_access = given["adminAccess"].boolean();
    decoded.tolerations = decode_list(given["tolerations"], kMaxListLength, [&](const Field& each) {
      return decode_device_toleration(each, spec_.unsupported);
    });
    if (!decoded.tolerations.empty()) decoded.tolerations_json = json_or_empty(given["tolerations"]);
    const Field capacity = given["capacity"];
    know(capacity, {"requests"});
    decoded.capacity = decode_amounts(capacity["requests"]);
    return decoded;
  }

  Request request(const Field& given) {
    Request decoded{given["name"].required_text()};
    decoded.options = decode_list(given["firstAvailable"], kMaxAlternatives, [&](const Field& each) {
      return option(each, decoded.name + '/' + each["name"].required_text());
    });
    decoded.is_prioritized = !decoded.options.empty();
    if (decoded.is_prioritized == given["exactly"].present())
      given.reject("must have either exactly or firstAvailable");
    know(given, {"name", "exactly", "firstAvailable"});
    if (decoded.is_prioritized) {
      names_.push_back(decoded.name);
    } else {
      decoded.options.push_back(option(given["exactly"], decoded.name));
    }
    return decoded;
  }

  Constraint constraint(const Field& given) {
    know(given, {"requests", "matchAttribute", "distinctAttribute"});
    const bool distinct = given["distinctAttribute"].present();
    const Field attribute = given[distinct ? "distinctAttribute" : "matchAttribute"];
    if (spec_.unsupported.empty() && attribute.view().find('/') == std::string_view::npos)
      attribute.reject("must be a name with a domain, such as example.com/numaNode");
    return {attribute.text(), distinct, request_names(given["requests"])};
  }

  [[nodiscard]] std::vector<std::string> request_names(const Field& list) const {
    return decode_list(list, kMaxListLength, [&](const Field& name) {
      if (std::ranges::count(names_, name.view()) == 0) name.reject("is not the name of a request");
      return name.text();
    });
  }

  ClaimSpec spec_;
  std::vector<std::string> names_;  // Of requests and alternatives.
};

// Each device is listed before the rest of its result is read, so that after a fault it stays taken, and whole.
void decode_allocation(const Field& given, Allocation& allocation) {
  const Field devices = given["devices"];
  const Field results = devices["results"];
  results.for_each([&](const Field& result) {
    allocation.devices.push_back({result["request"].text(), result["driver"].required_text(),
                                  result["pool"].required_text(), result["device"].required_text(),
                                  result["adminAccess"].boolean()});
  });
  auto next = allocation.devices.begin();
  results.for_each([&](const Field& result) {
    AllocatedDevice& device = *next++;
    if (const Field id = result["shareID"]; id.present())
      device.share = {id.text(), decode_amounts(result["consumedCapacity"])};
    device.binding_conditions = decode_binding_conditions(result);
  });
  allocation.nodes = decode_node_selector(given["nodeSelector"]);
}

// `statuses` is the claim's status.devices.
Readiness readiness_of(const AllocatedDevice& device, const Field& statuses) {
  if (!device.binding_conditions) return Readiness::kReady;
  std::vector<std::string_view> met;
  statuses.for_each([&](const Field& status) {
    if (device_id(status["driver"].view(), status["pool"].view(), status["device"].view()) != device.id()) return;
    // Each share of a device may have an entry of its own.
    if (device.share && status["shareID"].view(device.share->id) != device.share->id) return;
    status["conditions"].for_each([&](const Field& each) {
      if (each["status"].view() == "True") met.push_back(each["type"].view());
    });
  });
  const auto is_met = [&](const std::string& type) { return std::ranges::count(met, type) != 0; };
  if (std::ranges::any_of(device.binding_conditions->failed, is_met)) return Readiness::kFailed;
  return std::ranges::all_of(device.binding_conditions->ready, is_met) ? Readiness::kReady : Readiness::kPending;
}

}  // namespace

void decode_class(const Field& object, DeviceClass& decoded) {
  const Field spec = object["spec"];
  note_unknown(spec, {"selectors", "config", "extendedResourceName"}, decoded.unsupported);
  decoded.extended_resource = spec["extendedResourceName"].text();
  decoded.selectors = decode_selectors(spec, decoded.unsupported);
  decoded.config = decode_list(spec["config"], kMaxListLength, [&](const Field& each) {
    note_unknown(each, {"opaque"}, decoded.unsupported);
    return decode_opaque(each, decoded.unsupported);
  });
}

void decode_claim(const Field& object, ResourceClaim& decoded) {
  const Field status = object["status"];
  if (const Field given = status["allocation"]; given.present()) {
    const auto allocation = std::make_shared<Allocation>();
    decoded.allocation = allocation;
    decode_allocation(given, *allocation);
    decoded.allocated_at = given["allocationTimestamp"].time(kNever);
    for (const AllocatedDevice& each : allocation->devices)
      decoded.readiness = std::max(decoded.readiness, readiness_of(each, status["devices"]));
  }
  const Field metadata = object["metadata"];
  decoded.finalizers = metadata["finalizers"].texts();
  const std::string* intent = decoded.annotations.find(kIntentAnnotation);
  if (intent != nullptr && !intent->empty() && !decoded.allocation && decoded.has_finalizer())
    decoded.intent = Intent::parse(*intent);
  decoded.owner_uid = decode_controller(metadata).uid;
  status["reservedFor"].for_each([&](const Field& each) {
    decoded.reserved_for.push_back(
        {each["apiGroup"].text(), each["resource"].text(), each["name"].text(), each["uid"].text()});
  });
  decoded.spec = SpecDecoder().decode(object["spec"]);
}

void decode_template(const Field& object, ResourceClaimTemplate& decoded) {
  const Field spec = object["spec"];
  spec.expect_only("metadata spec");
  const Field claim_spec = spec["spec"];
  if (!claim_spec.present()) claim_spec.reject("must be given");
  decoded.claim_spec = SpecDecoder().decode(claim_spec);
}

}  // namespace berth::devices
