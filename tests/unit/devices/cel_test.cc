#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "plugins/devices/cel/program.h"
#include "tests/support/seeds.h"

namespace berth::cel {
namespace {

using testing::HasSubstr;

// The result as text, with `x` bound to {"n": 3, "s": "A100"}.
std::string result_of(const std::string& source) {
  const Value x =
      Value::of_map({{{Value::of_string("n"), Value::of_int(3)}, {Value::of_string("s"), Value::of_string("A100")}}});
  const Value value = Program(source, {"x", {"n", "s", "absent"}}).evaluate(x).value;
  return value.is_error() ? "error: " + value.text() : to_text(value);
}

void expect_true(const std::vector<std::string>& sources) {
  for (const std::string& source : sources) EXPECT_EQ(result_of(source), "true") << source;
}

std::string repeated(const std::string& part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

TEST(Cel, OperatorsFollowTheLanguageDefinition) {
  expect_true({"1 + 2 * 3 == 7", "-7 / 2 == -3 && -7 % 2 == -1", "x.n - -1 == 4", "!!true", "0x1F == 31", "2u < 3",
               "x.n < 3.5 && x.n == 3.0", "x.n != 'three'", "-9223372036854775808 < 0", "1e3 == 1000.0 && .5 < 1",
               "(x.n > 2 ? 'a' : 'b') == 'a'", "[1, 2] + [3] == [1, 2, 3,]", "{'a': 1}['a'] == 1", "'s' in x",
               "x.s in ['L4', \"A100\"]", "x.n == 3 // a comment\n", "type(x.s) == string", "null == null"});
}

TEST(Cel, StringsCountCodePoints) {
  expect_true({R"(size('h\u00e9') == 2)",
               R"('\x41\101' == 'AA')",
               R"(r'\d' == '\\d')",
               R"('''a'b''' == "a'b")",
               "'héllo'.substring(1, 3) == 'él'",
               "'héllo'.indexOf('l') == 2",
               "'héllo'.lastIndexOf('l') == 3",
               "'hé'.charAt(1) == 'é'",
               "'hé'.split('') == ['h', 'é']",
               "'a-b-'.split('-') == ['a', 'b', '']",
               "'a-b-c'.split('-', 2) == ['a', 'b-c']",
               "'hé'.replace('', '.') == '.h.é.'",
               "' a b\\n'.trim() == 'a b'",
               "'aaa'.replace('a', 'b', 2) == 'bba'",
               "['a', 'b'].join('+') == 'a+b'",
               "x.s.matches('1.0')",
               "x.s.lowerAscii().matches('^a' + string(x.n - 2))",
               "'a1b22'.findAll('[0-9]+') == ['1', '22']",
               "x.s.find('[0-9]+') == '100'",
               "int('+12') == 12 && string(1.5) == '1.5'"});
}

TEST(Cel, MacrosAndOptionalValues) {
  expect_true({"has(x.n) && !has(x.absent)", "x.?absent.orValue(7) == 7", "x[?'n'].hasValue()",
               "!x.?absent.deeper.hasValue()", "x.?n.optMap(n, n + 1).value() == 4", "[?x.?absent, ?x.?n] == [3]",
               "{?'a': x.?absent} == {}", "cel.bind(n, x.n, cel.bind(n, n + 1, n) + n) == 7", "[1, 2].all(n, n < x.n)",
               "x.exists(key, key == 's')", "[1, 2, 1].exists_one(n, n == 2)", "[1, 2, 3].filter(n, n > 1) == [2, 3]",
               "[1, 2].map(n, n > 1, n * 2) == [4]", "[5, 6].all(i, n, n == i + 5)", "[3, 1].max() == [1, 2].sum()",
               "{'a': 1}.transformMap(k, v, v + 1) == {'a': 2}", "sets.contains([1, 2], [2])"});
}

TEST(Cel, QuantitiesAndVersions) {
  expect_true({"quantity('80Gi') == quantity('81920Mi')", "quantity('0.078Ti').isLessThan(quantity('80Gi'))",
               "quantity('1').sub(quantity('1500m')).compareTo(quantity('-0.5')) == 0", "!isQuantity('4GB')",
               "quantity('400G').asInteger() == 400000000000", "!quantity('1000m').isInteger()",
               "quantity('1e-12') == quantity('1n')", "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10'))",
               "semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))", "semver('1.0.0+a') == semver('1.0.0+b')",
               "!isSemver('1.02.0') && semver('v1.02', true).minor() == 2"});
}

// The cluster tests compare the other libraries with kube-scheduler. A server of 1.34 accepts none of these calls.
TEST(Cel, TheListsExtension) {
  expect_true({"lists.range(x.n).reverse() == [2, 1, 0]", "lists.range(-1) == []", "[1, 2, 3].slice(1, 3) == [2, 3]",
               "[[[1], [2]], [[3]]].flatten() == [[1], [2], [3]]", "[[[1], [2]], [[3]]].flatten(2) == [1, 2, 3]",
               "[2, 1, 2, 3, 1].distinct() == [2, 1, 3]", "['b', 'c', 'a'].sort() == ['a', 'b', 'c']",
               "['bb', 'a', 'ccc'].sortBy(each, -size(each)) == ['ccc', 'bb', 'a']"});
  for (const char* wrong : {"[1].slice(1, 0)", "[1].slice(0, 2)", "[1].slice(-1, 1)", "[[1]].flatten(-1)",
                            "[1, 'a'].sort()", "[[1], [2]].sort()", "[1.0, 0.0 / 0.0].sort()"})
    EXPECT_THAT(result_of(wrong), HasSubstr("error: ")) << wrong;
  EXPECT_THAT(result_of("lists.range(9223372036854775807)"), HasSubstr("cost limit exceeded"));
}

TEST(Cel, BytesAddressesAndFormatsCompareByValue) {
  expect_true({R"(b'a' + bytes('é') == b'a\xc3\xa9')", R"(b'a' < b'\xff' && br'\n' != b'\n')", "type(b'') == bytes",
               "ip('::1') == ip('0::1')", "cidr('::/0') != cidr('::/1')", "url('/a') == url('/a')",
               "format.named('uri').value() == format.uri()", "!format.named('none').hasValue()"});
  EXPECT_THAT(result_of(R"(string(b'\xff'))"), HasSubstr("invalid UTF-8"));
  for (const char* cut_short : {"'%'.format([1])", "'%.'.format([1.0])", "'%.2'.format([1.0])"})
    EXPECT_EQ(result_of(cut_short), "error: unexpected end of string");
}

TEST(Cel, ADecidingSideAbsorbsAnError) {
  expect_true(
      {"x.absent || true", "!(x.absent && false)", "[0, 1].exists(n, 1 / n == 1)", "cel.bind(a, x.absent, true)"});
  EXPECT_EQ(result_of("x.absent || false"), "error: no such key: absent");
  EXPECT_EQ(result_of("x.n < 'a'"), "error: no such overload");
  EXPECT_EQ(result_of("semver('1.0.0') == x.s"), "error: no such overload");
  EXPECT_EQ(result_of("9223372036854775807 + x.n"), "error: integer overflow");
  EXPECT_EQ(result_of("-9223372036854775808 % (2 - x.n)"), "error: integer overflow");
  EXPECT_EQ(result_of("[1][x.n]"), "error: index out of bounds: 3");
}

TEST(Cel, WhatIsNotSupportedIsRefusedByNameEvenWhereItWouldNotRun) {
  EXPECT_EQ(result_of("true ||\n uri('a').getHost()"),
            "error: line 2, column 2: function uri() is not supported by Berth");
  EXPECT_THAT(result_of("true || math.abs(1)"), HasSubstr("function math.abs() is not supported"));
  EXPECT_THAT(result_of("true || x.colour"), HasSubstr("undefined field 'colour'"));
  EXPECT_THAT(result_of("true || y"), HasSubstr("undeclared reference to 'y'"));
  EXPECT_THAT(result_of("x.s.matches('(')"), HasSubstr("error parsing regexp"));
  EXPECT_THAT(result_of("x.n = 3"), HasSubstr("column 5: unexpected character"));
}

TEST(Cel, SizeDepthAndCostAreLimited) {
  EXPECT_THAT(result_of(repeated(" ", 10240) + "true"), HasSubstr("longer than 10240 bytes"));
  EXPECT_THAT(result_of(repeated("(", 5000)), HasSubstr("nested more than 250 deep"));
  EXPECT_THAT(result_of("x.n" + repeated("+1", 5000)), HasSubstr("nested more than 250 deep"));
  EXPECT_EQ(result_of(repeated("x.n==1||", 1000) + "true"), "true");
  EXPECT_THAT(result_of("[x]" + repeated(".map(a,[[[a]]])", 30)), HasSubstr("nested too deeply"));
  for (const std::string& costly :
       {repeated("[0,1,2,3,4,5,6,7,8,9].all(a,", 9) + "true" + repeated(")", 9),
        "cel.bind(a,x.s," + repeated("cel.bind(a,a+a,", 60) + "a==''" + repeated(")", 61),
        "cel.bind(a,x.n," + repeated("cel.bind(a,[a,a],", 60) + "a==a" + repeated(")", 61)}) {
    EXPECT_THAT(result_of(costly + " || true"), HasSubstr("cost limit exceeded"));
  }
}

TEST(Cel, ConstantPatternsMayBeLargeWithinABoundForTheExpression) {
  const std::string name = R"(x.s.matches(r'^[\pL\d-]{1,63}$'))";
  const std::string term = name + " && ";
  expect_true({name, term + name, "x.s.matches('^.{1,1000}$')", R"(x.s.matches(r'^[]A[:digit:]{(]+\Q\E$'))"});
  for (const std::string& large : {repeated(term, 5) + "true", "x.s.matches('" + repeated("a{0,1000}", 10) + "')",
                                   "x.s.matches('" + repeated("(?:a{0,30}){0,30}", 10) + "')"}) {
    EXPECT_THAT(result_of(large), HasSubstr("patterns are larger than Berth supports")) << large;
  }
}

TEST(Cel, SlowFunctionsAreChargedForTheirWork) {
  const auto cost_of = [](const std::string& source, const std::string& x) {
    return Program(source, {"x", {}}).evaluate(Value::of_string(x)).cost;
  };
  EXPECT_GT(cost_of("'a'.matches(x)", R"(\pL{999})"), 50'000U);
  EXPECT_GT(cost_of("'a'.matches(x)", repeated(R"(\pL)", 100) + "("), 300'000U);
  EXPECT_EQ(cost_of("'a'.matches(x)", repeated("a{0,1000}", 5)), kMaxCost);
  EXPECT_GT(cost_of("x.matches('a.{999}b')", repeated("a", 1000)), 50'000U);
  EXPECT_GT(cost_of("x.trim()", repeated("a", 1000)), 1000U);
  EXPECT_GT(cost_of("isQuantity(x)", repeated("1", 100) + "Ei"), 100U);
  EXPECT_GT(cost_of("isSemver(x, true)", repeated("0", 1000)), 1000U);
  expect_true({"quantity('0e32767') == quantity('0')", "semver('001.00.0010', true) == semver('1.0.10')"});
}

TEST(Cel, AnySequenceOfTokensGivesAValueOrSaysWhyNot) {
  const std::vector<std::string> pieces = {
      "x", ".n", ".s", ".?n",  "(", ")", "[",   "]",       "{",     "}",       ",", ":",  "?",   "-",  "!",    "+",
      "/", "==", "||", " in ", "1", "0", "'é'", ".all(a,", "size(", ".split(", "'", "\\", "1.5", "2u", "has(", "a"};
  std::size_t valid = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(20000); ++seed) {
    std::minstd_rand random(seed * 7919 + 1);
    std::string source;
    for (auto left = 1 + random() % 8; left > 0; --left) source += pieces[random() % pieces.size()];
    const std::string result = result_of(source);
    EXPECT_NE(result, "error: ") << source;
    valid += result.starts_with("error") ? 0 : 1;
  }
  EXPECT_GT(valid, 0U);
}

}  // namespace
}  // namespace berth::cel
