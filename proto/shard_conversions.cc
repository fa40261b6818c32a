#include "proto/shard_conversions.h"

#include <kj/debug.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "framework/scan/shard_table.h"
#include "proto/conversions.h"

namespace berth {
namespace {

const auto write_cell = [](wire::Cell::Builder out, const std::pair<std::uint32_t, std::int32_t>& cell) {
  out.setId(cell.first);
  out.setValue(cell.second);
};

const auto read_cell = [](wire::Cell::Reader in) { return std::pair(in.getId(), in.getValue()); };
const auto same = [](auto value) { return value; };

template <class Enum>
Enum read_enum(std::uint8_t value, Enum last) {
  KJ_REQUIRE(value <= static_cast<std::uint8_t>(last));
  return static_cast<Enum>(value);
}

Labels read_labels(capnp::List<wire::Label>::Reader in) {
  Labels labels;
  for (const auto& [key, value] : read_list(in, read_label)) labels.set(key, value);
  return labels;
}

void write_resources(wire::Resources::Builder out, const Resources& resources) {
  out.setCpuMillis(resources.cpu_millis);
  out.setMemoryBytes(resources.memory_bytes);
  out.setStorageBytes(resources.storage_bytes);
  out.setPods(resources.pods);
  if (!resources.scalars.empty())
    write_list(out.initScalars(resources.scalars.size()), resources.scalars, write_amount);
}

Resources read_resources(wire::Resources::Reader in) {
  Resources resources{in.getCpuMillis(), in.getMemoryBytes(), in.getStorageBytes(), in.getPods()};
  for (const auto& [name, amount] : read_list(in.getScalars(), read_amount)) resources.set(name, amount);
  return resources;
}

void write_node(wire::Node::Builder out, const Node& node) {
  out.setName(node.name);
  write_list(out.initLabels(node.labels.size()), node.labels, write_label);
  write_list(out.initTaints(node.taints.size()), node.taints, [](wire::Taint::Builder each, const Taint& taint) {
    each.setKey(taint.key);
    each.setValue(taint.value);
    each.setEffect(static_cast<std::uint8_t>(taint.effect));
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
  write_list(out.initPorts(claims.ports.size()), claims.ports, [](wire::HostPort::Builder each, const HostPort& port) {
    each.setIp(port.ip);
    each.setProtocol(port.protocol);
    each.setPort(port.port);
  });
  write_list(out.initAttachments(claims.attachments.size()), claims.attachments,
             [](wire::Label::Builder each, const Attachment& attachment) {
               write_label(each, {attachment.driver, attachment.volume});
             });
  write_list(out.initAttachLimits(claims.attach_limits.size()), claims.attach_limits, write_amount);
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
  out.setPriority(pod.priority);
  out.setBudget(pod.budget);
  out.setStarted(pod.started.time_since_epoch().count());
  out.setPaddedCpuMillis(pod.demand->padded_when_placed.cpu_millis);
  out.setPaddedMemoryBytes(pod.demand->padded_when_placed.memory_bytes);
  write_resources(out.initRequests(), pod.demand->requests);
  if (pod.claims) write_claims(out.initClaims(), *pod.claims);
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
  out.setType(static_cast<std::uint8_t>(edit.type));
  out.setRow(edit.row);
  out.setNumber(edit.number);
  out.setPodId(edit.pod.id);
  out.setUncheckedRequests(edit.checks.unchecked_requests);
  out.setChecksHostPorts(edit.checks.host_ports);
  out.setChecksAttachLimits(edit.checks.attach_limits);
  if (edit.node) write_node(out.initNode(), *edit.node);
  if (edit.pod.demand) write_pod(out.initPod(), edit.pod);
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
  out.setKey(requirement.key);
  out.setOp(static_cast<std::uint8_t>(requirement.op));
  write_values(out.initValues(requirement.values.size()), requirement.values);
}

Requirement read_requirement(wire::Requirement::Reader in) {
  return {text_of(in.getKey()), read_enum(in.getOp(), Operator::kInvalid), read_list(in.getValues(), text_of)};
}

void write_node_term(wire::NodeTerm::Builder out, const NodeSelectorTerm& term) {
  write_list(out.initExpressions(term.expressions.size()), term.expressions, write_requirement);
  write_list(out.initFields(term.fields.size()), term.fields, write_requirement);
}

NodeSelectorTerm read_node_term(wire::NodeTerm::Reader in) {
  return {read_list(in.getExpressions(), read_requirement), read_list(in.getFields(), read_requirement)};
}

void write_selector(wire::LabelSelector::Builder out, const LabelSelector& selector) {
  write_list(out.initRequirements(selector.requirements.size()), selector.requirements, write_requirement);
  out.setAbsent(selector.absent);
}

LabelSelector read_selector(wire::LabelSelector::Reader in) {
  return {read_list(in.getRequirements(), read_requirement), in.getAbsent()};
}

void write_node_kernel_call(wire::NodeKernelCall::Builder out, const NodeKernelCall& call) {
  const auto& [tolerations, node_selector, affinity, selector_lists] = call.rules;
  out.setKernel(call.kernel);
  write_list(out.initTolerations(tolerations.size()), tolerations,
             [](wire::Toleration::Builder each, const Toleration& toleration) {
               each.setKey(toleration.key);
               each.setValue(toleration.value);
               each.setAnyValue(toleration.any_value);
               each.setEffect(static_cast<std::uint8_t>(toleration.effect));
             });
  write_list(out.initNodeSelector(node_selector.size()), node_selector, write_label);
  if (affinity.required)
    write_list(out.initRequired(affinity.required->terms.size()), affinity.required->terms, write_node_term);
  write_list(out.initPreferred(affinity.preferred.size()), affinity.preferred,
             [](wire::NodeTerm::Builder each, const PreferredNodeTerm& preferred) {
               write_node_term(each, preferred.term);
               each.setWeight(preferred.weight);
             });
  auto lists = out.initSelectorLists(selector_lists.size());
  for (unsigned i = 0; i < lists.size(); ++i)
    write_list(lists.init(i, selector_lists[i].size()), selector_lists[i], write_selector);
}

NodeKernelCall read_node_kernel_call(wire::NodeKernelCall::Reader in) {
  NodeKernelCall call{text_of(in.getKernel())};
  call.rules.tolerations = read_list(in.getTolerations(), [](wire::Toleration::Reader each) {
    return Toleration{text_of(each.getKey()), text_of(each.getValue()), each.getAnyValue(),
                      read_enum(each.getEffect(), TaintEffect::kNoExecute)};
  });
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
  out.setType(static_cast<std::uint8_t>(edit.type));
  out.setColumn(edit.column);
  write_list(out.initValues(edit.values.size()), edit.values, write_cell);
  if (edit.call) write_node_kernel_call(out.initCall(), *edit.call);
}

ColumnEdit read_column_edit(wire::ColumnEdit::Reader in) {
  return {read_enum(in.getType(), ColumnEdit::Type::kDrop), in.getColumn(), read_list(in.getValues(), read_cell),
          in.hasCall() ? std::make_shared<const NodeKernelCall>(read_node_kernel_call(in.getCall())) : nullptr};
}

void write_scan(wire::Scan::Builder out, const ShardRequest::Scan& scan) {
  const Query& query = *scan.query;
  write_list(out.initRoom(query.room.size()), query.room, write_amount);
  write_values(out.initRejectBy(query.reject_by.size()), query.reject_by);
  write_values(out.initGroupBy(query.group_by.size()), query.group_by);
  write_list(out.initScoreBy(query.score_by.size()), query.score_by, write_cell);
  write_list(out.initKernels(query.kernels.size()), query.kernels,
             [](wire::KernelCall::Builder each, const KernelCall& call) {
               each.setKernel(call.kernel);
               write_values(each.initResources(call.resources.size()), call.resources);
               write_values(each.initParameters(call.parameters.size()), call.parameters);
               each.setWeight(call.weight);
             });
  out.setRowsPerGroup(scan.rows_per_group);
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

void write_group(wire::GroupAnswer::Builder out, const GroupAnswer& group) {
  out.setCount(group.count);
  write_list(out.initBest(group.best.size()), group.best, [](wire::RankedRow::Builder each, const RankedRow& row) {
    each.setRank(row.rank);
    each.setRow(row.row);
  });
}

GroupAnswer read_group(wire::GroupAnswer::Reader in) {
  GroupAnswer group{in.getCount(), read_list(in.getBest(), [](wire::RankedRow::Reader each) {
                      return RankedRow{each.getRank(), each.getRow()};
                    })};
  KJ_REQUIRE(!group.best.empty() && group.best.size() <= group.count &&
             std::ranges::is_sorted(group.best, std::greater<>(), &RankedRow::rank));
  return group;
}

void write_census(wire::CensusQuery::Builder out, const CensusQuery& census) {
  write_list(out.initRoom(census.room.size()), census.room, write_amount);
  write_values(out.initColumns(census.columns.size()), census.columns);
  out.setPriority(census.priority);
  out.setExhaustedBudgets({census.exhausted_budgets.data(), census.exhausted_budgets.size()});
  out.setOffersPerClass(census.offers_per_class);
}

CensusQuery read_census(wire::CensusQuery::Reader in) {
  const capnp::Data::Reader exhausted = in.getExhaustedBudgets();
  return {read_list(in.getRoom(), read_amount),
          read_list(in.getColumns(), same),
          in.getPriority(),
          {exhausted.begin(), exhausted.end()},
          in.getOffersPerClass()};
}

void write_offer(wire::PreemptionOffer::Builder out, const PreemptionOffer& offer) {
  out.setRow(offer.node);
  out.setBudgetViolations(static_cast<std::uint32_t>(offer.least.budget_violations));
  out.setTopPriority(offer.least.top_priority);
  out.setPrioritySum(offer.least.priority_sum);
  out.setVictims(static_cast<std::uint32_t>(offer.least.victims));
  out.setTopAge(offer.least.top_age);
}

PreemptionOffer read_offer(wire::PreemptionOffer::Reader in) {
  return {in.getRow(),
          {in.getBudgetViolations(), in.getTopPriority(), in.getPrioritySum(), in.getVictims(), in.getTopAge()}};
}

void write_class(wire::NodeClass::Builder out, const NodeClass& nodes) {
  out.setSample(nodes.sample);
  out.setCount(nodes.count);
  out.setOutlook(static_cast<std::uint8_t>(nodes.outlook));
  write_list(out.initOffers(nodes.offers.size()), nodes.offers, write_offer);
}

NodeClass read_class(wire::NodeClass::Reader in) {
  NodeClass nodes{in.getSample(), in.getCount(), read_enum(in.getOutlook(), NodeClass::Outlook::kRoom),
                  read_list(in.getOffers(), read_offer)};
  KJ_REQUIRE(nodes.offers.empty() == (nodes.outlook != NodeClass::Outlook::kRoom) &&
             nodes.offers.size() <= nodes.count);
  return nodes;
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
  write_values(out.initRefused(reply.refused.size()), reply.refused);
  auto answers = out.initAnswers(reply.answers.size());
  for (unsigned i = 0; i < answers.size(); ++i)
    write_list(answers.init(i, reply.answers[i].size()), reply.answers[i], write_group);
  write_list(out.initClasses(reply.classes.size()), reply.classes, write_class);
}

ShardReply read_shard_reply(wire::ShardReply::Reader in) {
  return {read_list(in.getRefused(), same),
          read_list(in.getAnswers(), [](auto groups) { return read_list(groups, read_group); }),
          read_list(in.getClasses(), read_class)};
}

}  // namespace berth
