#include "proto/shard_conversions.h"

#include <kj/debug.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "framework/scan/shard_table.h"
#include "proto/conversions.h"

namespace berth {
namespace {

// A writer takes its struct apart by position, so that a new member does not compile until it is sent too.

const auto write_cell = [](wire::Cell::Builder out, const std::pair<std::uint32_t, std::int32_t>& cell) {
  out.setId(cell.first);
  out.setValue(cell.second);
};

const auto read_cell = [](wire::Cell::Reader in) { return std::pair(in.getId(), in.getValue()); };
const auto same = [](auto value) { return value; };

// Writes items of two members as two lists.
template <class Firsts, class Seconds, class Item>
void write_pairs(Firsts firsts, Seconds seconds, const std::vector<Item>& items) {
  for (unsigned i = 0; i < items.size(); ++i) {
    const auto& [first, second] = items[i];
    firsts.set(i, first);
    seconds.set(i, second);
  }
}

template <class Item, class Firsts, class Seconds>
std::vector<Item> read_pairs(Firsts firsts, Seconds seconds) {
  KJ_REQUIRE(firsts.size() == seconds.size());
  std::vector<Item> items(firsts.size());
  for (unsigned i = 0; i < items.size(); ++i) items[i] = {firsts[i], seconds[i]};
  return items;
}

template <class Enum>
Enum read_enum(std::uint32_t value, Enum last) {
  KJ_REQUIRE(value <= static_cast<std::uint32_t>(last));
  return static_cast<Enum>(value);
}

Labels read_labels(capnp::List<wire::Label>::Reader in) {
  Labels labels;
  for (const auto& [key, value] : read_list(in, read_label)) labels.set(key, value);
  return labels;
}

void write_resources(wire::Resources::Builder out, const Resources& resources) {
  const auto& [cpu_millis, memory_bytes, storage_bytes, pods, scalars] = resources;
  out.setCpuMillis(cpu_millis);
  out.setMemoryBytes(memory_bytes);
  out.setStorageBytes(storage_bytes);
  out.setPods(pods);
  if (!scalars.empty()) write_list(out.initScalars(scalars.size()), scalars, write_amount);
}

Resources read_resources(wire::Resources::Reader in) {
  Resources resources{in.getCpuMillis(), in.getMemoryBytes(), in.getStorageBytes(), in.getPods()};
  for (const auto& [name, amount] : read_list(in.getScalars(), read_amount)) resources.set(name, amount);
  return resources;
}

// Only what a NodeFunction may read.
void write_node(wire::Node::Builder out, const Node& node) {
  out.setName(node.name);
  write_list(out.initLabels(node.labels.size()), node.labels, write_label);
  write_list(out.initTaints(node.taints.size()), node.taints, [](wire::Taint::Builder each, const Taint& taint) {
    const auto& [key, value, effect] = taint;
    each.setKey(key);
    each.setValue(value);
    each.setEffect(static_cast<std::uint8_t>(effect));
  });
  out.setUnschedulable(node.unschedulable);
  write_resources(out.initAllocatable(), node.allocatable);
}

NodePtr read_node(wire::Node::Reader in) {
  auto node = std::make_shared<Node>();
  node->name = text_of(in.getName());
  node->labels = read_labels(in.getLabels());
  node->taints = read_list(in.getTaints(), [](wire::Taint::Reader each) {
    return Taint{text_of(each.getKey()), text_of(each.getValue()),
                 read_enum(each.getEffect(), TaintEffect::kNoExecute)};
  });
  node->unschedulable = in.getUnschedulable();
  node->allocatable = read_resources(in.getAllocatable());
  return node;
}

void write_claims(wire::PodClaims::Builder out, const PodClaims& claims) {
  const auto& [ports, attachments, attach_limits] = claims;
  write_list(out.initPorts(ports.size()), ports, [](wire::HostPort::Builder each, const HostPort& host_port) {
    const auto& [ip, protocol, port] = host_port;
    each.setIp(ip);
    each.setProtocol(protocol);
    each.setPort(port);
  });
  write_list(out.initAttachments(attachments.size()), attachments,
             [](wire::Label::Builder each, const Attachment& attachment) {
               const auto& [driver, volume] = attachment;
               write_label(each, {driver, volume});
             });
  write_list(out.initAttachLimits(attach_limits.size()), attach_limits, write_amount);
}

PodClaims read_claims(wire::PodClaims::Reader in) {
  const auto read_port = [](wire::HostPort::Reader each) {
    return HostPort{text_of(each.getIp()), text_of(each.getProtocol()), each.getPort()};
  };
  const auto read_attachment = [](wire::Label::Reader each) {
    auto [driver, volume] = read_label(each);
    return Attachment{std::move(driver), std::move(volume)};
  };
  return {read_list(in.getPorts(), read_port), read_list(in.getAttachments(), read_attachment),
          read_list(in.getAttachLimits(), read_amount)};
}

void write_pod(wire::PodRecord::Builder out, const PodRecord& pod) {
  const auto& [id_sent_with_edit, priority, budget, started, demand, claims] = pod;
  const auto& [requests, padded, padded_for_queries_only] = *demand;
  out.setPriority(priority);
  out.setBudget(budget);
  out.setStarted(started.time_since_epoch().count());
  out.setPaddedCpuMillis(padded.cpu_millis);
  out.setPaddedMemoryBytes(padded.memory_bytes);
  write_resources(out.initRequests(), requests);
  if (claims) write_claims(out.initClaims(), *claims);
}

PodRecord read_pod(wire::PodRecord::Reader in) {
  const Time started{Time::duration(in.getStarted())};
  KJ_REQUIRE(started != Time::min());  // An age is its negative.
  Demand demand{read_resources(in.getRequests()), {in.getPaddedCpuMillis(), in.getPaddedMemoryBytes()}};
  return {0,
          in.getPriority(),
          in.getBudget(),
          started,
          std::make_shared<const Demand>(std::move(demand)),
          in.hasClaims() ? std::make_shared<const PodClaims>(read_claims(in.getClaims())) : nullptr};
}

void write_node_edit(wire::NodeEdit::Builder out, const NodeEdit& edit) {
  const auto& [type, row, number, node, pod, checks] = edit;
  const auto& [unchecked_requests, host_ports, attach_limits] = checks;
  out.setType(static_cast<std::uint8_t>(type));
  out.setRow(row);
  out.setNumber(number);
  out.setPodId(pod.id);
  out.setUncheckedRequests(unchecked_requests);
  out.setChecksHostPorts(host_ports);
  out.setChecksAttachLimits(attach_limits);
  if (node) write_node(out.initNode(), *node);
  if (pod.demand) write_pod(out.initPod(), pod);
}

NodeEdit read_node_edit(wire::NodeEdit::Reader in) {
  using enum NodeEdit::Type;
  KJ_REQUIRE(in.getRow() < ShardTable::kMaxRows);
  NodeEdit edit{read_enum(in.getType(), kNominees), in.getRow(), in.getNumber()};
  if (edit.type == kSetNode) edit.node = read_node(in.getNode());
  if (edit.type == kAddPod || edit.type == kUpdatePod || edit.type == kReserve) edit.pod = read_pod(in.getPod());
  edit.pod.id = in.getPodId();
  edit.checks = {in.getUncheckedRequests(), in.getChecksHostPorts(), in.getChecksAttachLimits()};
  return edit;
}

void write_requirement(wire::Requirement::Builder out, const Requirement& requirement) {
  const auto& [key, op, values] = requirement;
  out.setKey(key);
  out.setOp(static_cast<std::uint8_t>(op));
  write_values(out.initValues(values.size()), values);
}

Requirement read_requirement(wire::Requirement::Reader in) {
  return {text_of(in.getKey()), read_enum(in.getOp(), Operator::kInvalid), read_list(in.getValues(), text_of)};
}

void write_node_term(wire::NodeTerm::Builder out, const NodeSelectorTerm& term) {
  const auto& [expressions, fields] = term;
  write_list(out.initExpressions(expressions.size()), expressions, write_requirement);
  write_list(out.initFields(fields.size()), fields, write_requirement);
}

NodeSelectorTerm read_node_term(wire::NodeTerm::Reader in) {
  return {read_list(in.getExpressions(), read_requirement), read_list(in.getFields(), read_requirement)};
}

void write_selector(wire::LabelSelector::Builder out, const LabelSelector& selector) {
  const auto& [requirements, absent] = selector;
  write_list(out.initRequirements(requirements.size()), requirements, write_requirement);
  out.setAbsent(absent);
}

LabelSelector read_selector(wire::LabelSelector::Reader in) {
  return {read_list(in.getRequirements(), read_requirement), in.getAbsent()};
}

void write_toleration(wire::Toleration::Builder out, const Toleration& toleration) {
  const auto& [key, value, any_value, effect, comparison] = toleration;
  out.setKey(key);
  out.setValue(value);
  out.setAnyValue(any_value);
  out.setEffect(static_cast<std::uint8_t>(effect));
  out.setComparison(static_cast<std::uint8_t>(comparison));
}

Toleration read_toleration(wire::Toleration::Reader in) {
  return {text_of(in.getKey()), text_of(in.getValue()), in.getAnyValue(),
          read_enum(in.getEffect(), TaintEffect::kNoExecute),
          read_enum(in.getComparison(), Toleration::Comparison::kLess)};
}

void write_node_kernel_call(wire::NodeKernelCall::Builder out, const NodeKernelCall& call) {
  const auto& [kernel, rules] = call;
  const auto& [tolerations, node_selector, affinity, selector_lists] = rules;
  const auto& [required, preferred] = affinity;
  out.setKernel(kernel);
  write_list(out.initTolerations(tolerations.size()), tolerations, write_toleration);
  write_list(out.initNodeSelector(node_selector.size()), node_selector, write_label);
  if (required) write_list(out.initRequired(required->terms.size()), required->terms, write_node_term);
  write_list(out.initPreferred(preferred.size()), preferred,
             [](wire::NodeTerm::Builder each, const PreferredNodeTerm& weighted) {
               const auto& [weight, term] = weighted;
               write_node_term(each, term);
               each.setWeight(weight);
             });
  auto lists = out.initSelectorLists(selector_lists.size());
  for (unsigned i = 0; i < lists.size(); ++i)
    write_list(lists.init(i, selector_lists[i].size()), selector_lists[i], write_selector);
}

NodeKernelCall read_node_kernel_call(wire::NodeKernelCall::Reader in) {
  NodeKernelCall call{text_of(in.getKernel())};
  call.rules.tolerations = read_list(in.getTolerations(), read_toleration);
  call.rules.node_selector = read_labels(in.getNodeSelector());
  if (in.hasRequired()) call.rules.affinity.required = NodeSelector{read_list(in.getRequired(), read_node_term)};
  call.rules.affinity.preferred = read_list(in.getPreferred(), [](wire::NodeTerm::Reader each) {
    return PreferredNodeTerm{each.getWeight(), read_node_term(each)};
  });
  call.rules.selector_lists =
      read_list(in.getSelectorLists(), [](auto list) { return read_list(list, read_selector); });
  return call;
}

void write_column_edit(wire::ColumnEdit::Builder out, const ColumnEdit& edit) {
  const auto& [type, column, values, call] = edit;
  out.setType(static_cast<std::uint8_t>(type));
  out.setColumn(column);
  write_pairs(out.initRows(values.size()), out.initValues(values.size()), values);
  if (call) write_node_kernel_call(out.initCall(), *call);
}

ColumnEdit read_column_edit(wire::ColumnEdit::Reader in) {
  return {read_enum(in.getType(), ColumnEdit::Type::kDrop), in.getColumn(),
          read_pairs<std::pair<RowId, std::int32_t>>(in.getRows(), in.getValues()),
          in.hasCall() ? std::make_shared<const NodeKernelCall>(read_node_kernel_call(in.getCall())) : nullptr};
}

void write_kernel_call(wire::KernelCall::Builder out, const KernelCall& call) {
  const auto& [kernel, resources, parameters, weight] = call;
  out.setKernel(kernel);
  write_values(out.initResources(resources.size()), resources);
  write_values(out.initParameters(parameters.size()), parameters);
  out.setWeight(weight);
}

void write_scan(wire::Scan::Builder out, const ShardRequest::Scan& scan) {
  const auto& [query, rows_per_group] = scan;
  const auto& [room, reject_by, group_by, score_by, kernels] = *query;
  write_list(out.initRoom(room.size()), room, write_amount);
  write_values(out.initRejectBy(reject_by.size()), reject_by);
  write_values(out.initGroupBy(group_by.size()), group_by);
  write_list(out.initScoreBy(score_by.size()), score_by, write_cell);
  write_list(out.initKernels(kernels.size()), kernels, write_kernel_call);
  out.setRowsPerGroup(rows_per_group);
}

KernelCall read_kernel_call(wire::KernelCall::Reader in) {
  return {text_of(in.getKernel()), read_list(in.getResources(), text_of), read_list(in.getParameters(), same),
          in.getWeight()};
}

ShardRequest::Scan read_scan(wire::Scan::Reader in) {
  Query query{read_list(in.getRoom(), read_amount), read_list(in.getRejectBy(), same), read_list(in.getGroupBy(), same),
              read_list(in.getScoreBy(), read_cell), read_list(in.getKernels(), read_kernel_call)};
  return {std::make_shared<const Query>(std::move(query)), in.getRowsPerGroup()};
}

void write_answer(wire::ScanAnswer::Builder out, const ScanAnswer& answer) {
  const auto& [groups, keys, best] = answer;
  write_pairs(out.initCounts(groups.size()), out.initListed(groups.size()), groups);
  write_values(out.initKeys(keys.size()), keys);
  write_pairs(out.initRanks(best.size()), out.initRows(best.size()), best);
}

ScanAnswer read_answer(wire::ScanAnswer::Reader in) {
  ScanAnswer answer{read_pairs<ScanAnswer::Group>(in.getCounts(), in.getListed()), read_list(in.getKeys(), same),
                    read_pairs<RankedRow>(in.getRanks(), in.getRows())};
  std::span<const RankedRow> rest = answer.best;
  for (const ScanAnswer::Group& group : answer.groups) {
    KJ_REQUIRE(group.listed != 0 && group.listed <= group.count && group.listed <= rest.size());
    KJ_REQUIRE(std::ranges::is_sorted(rest.first(group.listed), std::greater<>(), &RankedRow::rank));
    rest = rest.subspan(group.listed);
  }
  KJ_REQUIRE(rest.empty());
  return answer;
}

void write_census(wire::CensusQuery::Builder out, const CensusQuery& census) {
  const auto& [room, columns, priority, exhausted_budgets, offers_per_class] = census;
  write_list(out.initRoom(room.size()), room, write_amount);
  write_values(out.initColumns(columns.size()), columns);
  out.setPriority(priority);
  out.setExhaustedBudgets({exhausted_budgets.data(), exhausted_budgets.size()});
  out.setOffersPerClass(offers_per_class);
}

CensusQuery read_census(wire::CensusQuery::Reader in) {
  const capnp::Data::Reader exhausted = in.getExhaustedBudgets();
  return {read_list(in.getRoom(), read_amount),
          read_list(in.getColumns(), same),
          in.getPriority(),
          {exhausted.begin(), exhausted.end()},
          in.getOffersPerClass()};
}

constexpr unsigned kNumbersInClass = 4;
constexpr unsigned kNumbersInOffer = 7;

// Writes each item as the array of numbers that `numbers_of` gives.
template <class List, class Item, class NumbersOf>
void write_in_rows(List list, const std::vector<Item>& items, NumbersOf numbers_of) {
  unsigned index = 0;
  for (const Item& item : items) {
    for (const auto number : numbers_of(item)) list.set(index++, number);
  }
}

void write_census_answer(wire::CensusAnswer::Builder out, const CensusAnswer& answer) {
  const auto& [classes, keys, offers, most_free] = answer;
  write_in_rows(out.initClasses(kNumbersInClass * classes.size()), classes, [](const CensusAnswer::Class& each) {
    const auto& [sample, count, listed, outlook] = each;
    return std::array<std::uint32_t, kNumbersInClass>{sample, count, listed, static_cast<std::uint32_t>(outlook)};
  });
  write_values(out.initKeys(keys.size()), keys);
  write_in_rows(out.initOffers(kNumbersInOffer * offers.size()), offers, [](const CensusAnswer::Offer& offer) {
    const auto& [row, rank, least] = offer;
    const auto& [budget_violations, top_priority, priority_sum, victims, top_age] = least;
    return std::array<std::int64_t, kNumbersInOffer>{row,
                                                     static_cast<std::int64_t>(rank),
                                                     budget_violations,
                                                     top_priority,
                                                     priority_sum,
                                                     static_cast<std::int64_t>(victims),
                                                     top_age};
  });
  write_values(out.initMostFree(most_free.size()), most_free);
}

std::vector<CensusAnswer::Class> read_classes(capnp::List<std::uint32_t>::Reader in) {
  KJ_REQUIRE(in.size() % kNumbersInClass == 0);
  std::vector<CensusAnswer::Class> classes(in.size() / kNumbersInClass);
  unsigned at = 0;
  for (CensusAnswer::Class& each : classes) {
    each = {in[at], in[at + 1], in[at + 2], read_enum(in[at + 3], NodeClass::Outlook::kRoom)};
    KJ_REQUIRE((each.listed != 0) == (each.outlook == NodeClass::Outlook::kRoom) && each.listed <= each.count);
    at += kNumbersInClass;
  }
  return classes;
}

std::vector<CensusAnswer::Offer> read_offers(capnp::List<std::int64_t>::Reader in) {
  KJ_REQUIRE(in.size() % kNumbersInOffer == 0);
  std::vector<CensusAnswer::Offer> offers;
  offers.reserve(in.size() / kNumbersInOffer);
  for (unsigned at = 0; at < in.size(); at += kNumbersInOffer) {
    const Harm least{in[at + 2], static_cast<std::int32_t>(in[at + 3]), in[at + 4],
                     static_cast<std::size_t>(in[at + 5]), in[at + 6]};
    offers.push_back({static_cast<RowId>(in[at]), static_cast<std::uint64_t>(in[at + 1]), least});
  }
  return offers;
}

CensusAnswer read_census_answer(wire::CensusAnswer::Reader in) {
  CensusAnswer answer{read_classes(in.getClasses()), read_list(in.getKeys(), same), read_offers(in.getOffers()),
                      read_list(in.getMostFree(), same)};
  std::size_t listed = 0;
  for (const CensusAnswer::Class& each : answer.classes) listed += each.listed;
  KJ_REQUIRE(listed == answer.offers.size());
  return answer;
}

}  // namespace

void write_shard_hello(wire::ShardHello::Builder out, const ShardHello& hello) {
  write_values(out.initPlugins(hello.plugins.size()), hello.plugins);
  write_values(out.initKernels(hello.kernels.size()), hello.kernels);
}

ShardHello read_shard_hello(wire::ShardHello::Reader in) {
  return {read_list(in.getPlugins(), text_of), read_list(in.getKernels(), text_of)};
}

void write_shard_call(wire::ShardCall::Builder out, const ShardCall& call) {
  const auto& [node_edits, column_edits, scans, census] = call.request;
  out.setSession(call.session);
  out.setNumber(call.number);
  write_list(out.initNodeEdits(node_edits.size()), node_edits, write_node_edit);
  write_list(out.initColumnEdits(column_edits.size()), column_edits, write_column_edit);
  write_list(out.initScans(scans.size()), scans, write_scan);
  if (census) write_census(out.initCensus(), *census);
}

ShardCall read_shard_call(wire::ShardCall::Reader in) {
  return {in.getSession(),
          in.getNumber(),
          {read_list(in.getNodeEdits(), read_node_edit), read_list(in.getColumnEdits(), read_column_edit),
           read_list(in.getScans(), read_scan),
           in.hasCensus() ? std::make_shared<const CensusQuery>(read_census(in.getCensus())) : nullptr}};
}

void write_shard_reply(wire::ShardReply::Builder out, const ShardReply& reply) {
  const auto& [refused, answers, census] = reply;
  write_values(out.initRefused(refused.size()), refused);
  write_list(out.initAnswers(answers.size()), answers, write_answer);
  write_census_answer(out.initCensus(), census);
}

ShardReply read_shard_reply(wire::ShardReply::Reader in) {
  return {read_list(in.getRefused(), same), read_list(in.getAnswers(), read_answer),
          read_census_answer(in.getCensus())};
}

}  // namespace berth
