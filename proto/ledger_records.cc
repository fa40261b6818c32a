#include "proto/ledger_records.h"

#include <utility>
#include <vector>

#include "proto/conversions.h"

namespace berth {
namespace {

template <class Builder>
void write_requests(Builder out, const Resources& requests) {
  std::vector<std::pair<std::string, std::int64_t>> amounts;
  requests.for_each([&](std::string_view name, std::int64_t amount) { amounts.emplace_back(name, amount); });
  write_list(out.initRequests(amounts.size()), amounts, write_amount);
}

Resources read_requests(capnp::List<wire::Amount>::Reader in) {
  Resources requests;
  for (const auto& [name, amount] : read_list(in, read_amount)) requests.set(name, amount);
  return requests;
}

template <class Builder>
void write_holds(Builder out, const Holds& holds) {
  write_list(out.initHolds(holds.size()), holds, [](wire::Amount::Builder each, const Hold& hold) {
    write_amount(each, {hold.key, hold.amount});
  });
}

Hold read_hold(wire::Amount::Reader in) { return {text_of(in.getName()), in.getValue()}; }

void write_grant(wire::Grant::Builder out, const Grant& grant) {
  out.setPodUid(grant.pod_uid);
  out.setPod(grant.pod);
  out.setResourceVersion(grant.resource_version);
  out.setNode(grant.node);
  write_requests(out, grant.requests);
  write_holds(out, grant.holds);
}

Grant read_grant(wire::Grant::Reader in) {
  Grant grant{text_of(in.getPodUid()), text_of(in.getPod()), text_of(in.getResourceVersion()), text_of(in.getNode()),
              read_requests(in.getRequests())};
  grant.holds = read_list(in.getHolds(), read_hold);
  return grant;
}

void write_bound_pod(wire::BoundPod::Builder out, const BoundPod& bound_pod) {
  out.setPodUid(bound_pod.pod_uid);
  out.setPod(bound_pod.pod);
  write_holds(out, bound_pod.holds);
}

BoundPod read_bound_pod(wire::BoundPod::Reader in) {
  return {text_of(in.getPodUid()), text_of(in.getPod()), read_list(in.getHolds(), read_hold)};
}

Format1Member read_member(wire::Member::Reader in) {
  return {text_of(in.getPolicy()), text_of(in.getPodUid()), text_of(in.getPod()),
          text_of(in.getGroup()),  text_of(in.getUnit()),   read_requests(in.getRequests())};
}

}  // namespace

void write_amount(wire::Amount::Builder out, const std::pair<std::string, std::int64_t>& amount) {
  out.setName(amount.first);
  out.setValue(amount.second);
}

std::pair<std::string, std::int64_t> read_amount(wire::Amount::Reader in) {
  return {text_of(in.getName()), in.getValue()};
}

void write_label(wire::Label::Builder out, const Labels::Entry& label) {
  out.setKey(label.first);
  out.setValue(label.second);
}

Labels::Entry read_label(wire::Label::Reader in) { return {text_of(in.getKey()), text_of(in.getValue())}; }

void write_batch(wire::Batch::Builder out, const LedgerBatch& batch) {
  out.setEpoch(batch.position.epoch);
  out.setSequence(batch.position.sequence);
  out.setReplacesAll(batch.replaces_all);
  write_values(out.initSettled(batch.settled.size()), batch.settled);
  write_list(out.initGrants(batch.grants.size()), batch.grants, write_grant);
  write_values(out.initDeparted(batch.departed.size()), batch.departed);
  write_list(out.initBoundPods(batch.bound_pods.size()), batch.bound_pods, write_bound_pod);
  write_values(out.initErased(batch.erased.size()), batch.erased);
  write_list(out.initRecords(batch.records.size()), batch.records, write_label);
}

LedgerBatch read_batch(wire::Batch::Reader in) {
  return {{in.getEpoch(), in.getSequence()},    in.getReplacesAll(),
          read_list(in.getSettled(), text_of),  read_list(in.getGrants(), read_grant),
          read_list(in.getDeparted(), text_of), read_list(in.getBoundPods(), read_bound_pod),
          read_list(in.getErased(), text_of),   read_list(in.getRecords(), read_label)};
}

std::string encode_record(const LedgerHeader& header) {
  return to_bytes<wire::Header>([&](wire::Header::Builder out) {
    out.setFormat(header.format);
    out.setCluster(header.cluster);
    out.setEpoch(header.position.epoch);
    out.setSequence(header.position.sequence);
    out.setLostHistory(header.lost_history);
  });
}

std::string encode_record(const Grant& grant) {
  return to_bytes<wire::Grant>([&](auto out) { write_grant(out, grant); });
}

std::string encode_record(const BoundPod& bound_pod) {
  return to_bytes<wire::BoundPod>([&](auto out) { write_bound_pod(out, bound_pod); });
}

absl::StatusOr<LedgerHeader> decode_header(std::string_view bytes) {
  return from_bytes<wire::Header>(bytes, [](wire::Header::Reader in) {
    return LedgerHeader{
        in.getFormat(), text_of(in.getCluster()), {in.getEpoch(), in.getSequence()}, in.getLostHistory()};
  });
}

absl::StatusOr<Grant> decode_grant(std::string_view bytes) { return from_bytes<wire::Grant>(bytes, read_grant); }
absl::StatusOr<BoundPod> decode_bound_pod(std::string_view bytes) {
  return from_bytes<wire::BoundPod>(bytes, read_bound_pod);
}
absl::StatusOr<Format1Member> decode_member(std::string_view bytes) {
  return from_bytes<wire::Member>(bytes, read_member);
}

}  // namespace berth
