#include "client/cli/commands/commands.h"

#include <utility>

#include "client/cli/named_operations.h"
#include "client/formats/elements.h"

namespace warpfold::cli {
namespace {

constexpr bool kRequired = true;
constexpr const char* kInput = "FILE or FOLDER, FILE:NAME, - for standard input, or @name";

constexpr const char* kRootFooter = R"(Examples:
  warpfold describe model.safetensors
  warpfold compare model-bf16.safetensors model.safetensors --rtol 0.004
  warpfold reduce mean,std penguins.csv:body_mass_g --by species
  warpfold query requests.parquet 'count(),quantile(ms,0.99)' --by endpoint
  seq 100 | warpfold reduce sum -

With no address, those commands start a private server, so they need no set-up.
For more, see warpfold COMMAND --help.)";

constexpr const char* kReduceFooter = R"(
Examples:
  warpfold reduce sum,std,argmax model.safetensors:fc.weight
  warpfold reduce mean,median penguins.csv:body_mass_g --by species
  warpfold reduce quantile,histogram latency.npy --q 0.5,0.99 --bins 20
  warpfold reduce sse,mismatches a.npy b.npy --rtol 1e-5
  warpfold reduce dot matrix.npy vector.npy --axis 1 --result-dtype f32
  warpfold reduce sum forces.npy --keys elements.npy -o nodal.npy
  warpfold reduce sum @price --keys @shop --where @year --where-min 2020
  zcat samples.bin.gz | warpfold reduce mean - --dtype f32)";

constexpr const char* kQueryFooter =
    R"help(An aggregate is any operation of warpfold reduce, on columns: count(), sum(qty),
dot(price,qty), quantile(ms,0.99), topk(ms,3) or histogram(ms,10,0,500).
A condition has == != < <= > >=, in, not in, is null or is not null.

Examples:
  warpfold query requests.parquet 'count(),quantile(ms,0.99)' --by endpoint
  warpfold query @sales 'sum(qty)' --by shop,day --where 'day >= 2024-09-02'
  warpfold query sales.csv 'mean(price)' --where 'shop in a,b' --where 'qty > 3')help";

constexpr const char* kDescribeFooter = R"(Examples:
  warpfold describe model.safetensors
  warpfold describe model-folder --match '*.mlp.*'
  warpfold describe checkpoint.pt --check-finite --only-bad
  warpfold describe penguins.csv --plot
  warpfold describe step-*.npz -o summary.csv)";

constexpr const char* kCompareFooter =
    R"(Elements match if |a - b| <= atol + rtol * |b|. The exit status is 1 if any do not,
if a name is on one side only, or if shapes or text differ. It is 2 if any numbers
could not be read.

Examples:
  warpfold compare model-bf16.safetensors model.safetensors --ulps 0.5
  warpfold compare model-fp8 model --dequantize --min-cosine 0.999 --only-bad
  warpfold compare result.npy expected.npz:result --atol 1e-12 --equal-nan)";

constexpr const char* kPutFooter =
    R"(It is in the memory of one server, and is gone when that stops.

Examples:
  warpfold put price sales.csv:price
  warpfold put embedding model.safetensors:wte.weight --ttl 3600
  warpfold reduce mean,std @price
  warpfold put sales sales.parquet --table
  warpfold put sales today.csv --table --append)";

// Wraps the names of the operations on one array, or of those on two.
std::string ListOps(bool two_arrays) {
  std::string list;
  std::string line = " ";
  for (const Op op : NamedOps()) {
    if (NeedsTwoArrays(op) != two_arrays) continue;
    if (line.size() + Name(op).size() >= 78) list += std::exchange(line, " ") + "\n";
    line.append(" ").append(Name(op));
  }
  return list + line + "\n";
}

Argument Choice(Argument argument, std::vector<std::string> choices) {
  argument.choices = std::move(choices);
  return argument;
}

Argument Operations(Flags& flags) {
  Argument argument = {"OPS", "", &flags.ops, "Operations, joined by commas", kRequired};
  for (const Op op : NamedOps()) argument.choices.emplace_back(Name(op));
  return argument;
}

Argument Nan(Flags& flags, const std::string& usual) {
  return Choice({"--nan", "propagate|skip|error", &flags.nan, "What a NaN does (" + usual + ")"},
                {"propagate", "skip", "error"});
}

Argument ResultType(Flags& flags) {
  Argument argument = {"--result-dtype", "f64|f32|bf16|f16", &flags.result_dtype,
                       "Round float results to this type, once (default f64)"};
  for (const DType dtype : kResultTypes) argument.choices.emplace_back(Name(dtype));
  return argument;
}

Argument Json(Flags& flags) { return {"--json", "", &flags.json, "Print JSON"}; }

Argument Ddof(Flags& flags) {
  return {"--ddof", "N", &flags.ddof, "Variances divide by n - N (default 0)"};
}

Argument Ttl(Flags& flags) {
  return {"--ttl", "SECONDS", &flags.ttl, "Remove the resident array after this long"};
}

Argument Match(Flags& flags) {
  return {"--match", "GLOB", &flags.match, "Take only the names that match; may be repeated"};
}

Argument Exclude(Flags& flags) {
  return {"--exclude", "GLOB", &flags.exclude, "Leave out the names that match; may be repeated"};
}

Argument Dequantize(Flags& flags) {
  return {"--dequantize", "", &flags.dequantize, "Multiply quantized weights by their scales"};
}

Argument TableFile(Flags& flags) {
  return {"-o,--output", "OUT", &flags.output, "Save the table as .csv, .tsv, .parquet or .arrow"};
}

Argument TextRows(Flags& flags) {
  return {"--rows", "START:STOP", &flags.rows, "Take these rows of text, as Python slices them"};
}

Section TextInput(Flags& flags) {
  return {
      "Text input, where a file can be read in two ways",
      {{"--delimiter", "C", &flags.delimiter, "What separates cells: a character, tab or space"},
       {"--header", "", &flags.header, "The table starts with a row of headings"},
       {"--no-header", "", &flags.no_header, "It does not"},
       {"--skip-rows", "N", &flags.skip_rows, "Leave out the first N lines"},
       {"--na", "TEXT", &flags.na, "This stands for a missing number; may be repeated"},
       {"--decimal", "C", &flags.decimal, "The decimal mark: . or ,"},
       {"--thousands", "C", &flags.thousands, "The thousands separator"},
       {"--quotes", "", &flags.quotes, "Quotes enclose cells, however odd that looks"},
       {"--no-quotes", "", &flags.no_quotes, "Quotes are plain characters"},
       {"--comments", "", &flags.comments, "Every line that starts with '# ' is a comment"},
       {"--no-comments", "", &flags.no_comments, "None is"},
       {"--with-totals", "", &flags.with_totals, "Rows that look like totals are data"},
       {"--encoding", "NAME", &flags.encoding, "Such as windows-1252 (default: UTF-8)"}}};
}

Section Tolerances(Flags& flags) {
  return {"Mismatches",
          {{"--rtol", "X", &flags.rtol, "Relative tolerance (default 0)"},
           {"--atol", "X", &flags.atol, "Absolute tolerance (default 0)"},
           {"--equal-nan", "", &flags.equal_nan, "Two NaNs match"}}};
}

Section RawInput(Flags& flags) {
  Argument dtype = {"--dtype", "T", &flags.dtype, "Its type: f32, bf16, i64, ..."};
  for (const std::string_view name : formats::WholeByteTypeNames())
    dtype.choices.emplace_back(name);
  return {"Raw little-endian input, and opaque elements in .npy and .npz",
          {dtype, {"--shape", "N[,N...]", &flags.shape, "Its shape; the first extent may be -1"}}};
}

Argument Backend(Flags& flags) {
  return Choice({"--backend", "auto|cuda|cpu", &flags.backend, "The private server's back end"},
                {"auto", "cuda", "cpu"});
}

// What a command asks of a server, each with the flags of those before it.
enum class Use : uint8_t { kCalls, kSendsFiles, kMayStartOne };

Section Server(Flags& flags, Use use) {
  Section section = {
      "Server",
      {{"--server", "ADDR", &flags.server, "HOST:PORT or unix:PATH (or set WARPFOLD_SERVER)"},
       {"--timeout", "SECONDS", &flags.timeout, "Give up after this long"}}};
  if (use >= Use::kSendsFiles) {
    section.arguments.push_back({"--server-reads", "", &flags.server_reads,
                                 "Let that server read the files, at the same paths"});
    section.arguments.push_back(
        {"--connections", "N", &flags.connections, "Send a large file over N connections"});
  }
  if (use >= Use::kMayStartOne) section.arguments.push_back(Backend(flags));
  return section;
}

Section Credentials(CredentialFlags& flags) {
  return {
      "Credentials (or set WARPFOLD_CLIENT_TOKEN_FILE, and so on)",
      {{"--token-file", "FILE", &flags.token_file, "Send the first token in this file"},
       {"--tls", "", &flags.tls, "Use TLS; each flag --tls-* implies it"},
       {"--tls-ca", "FILE", &flags.tls_ca, "Trust these authorities, not the system's"},
       {"--tls-cert", "FILE", &flags.tls_cert, "This client's certificate, for mutual TLS"},
       {"--tls-key", "FILE", &flags.tls_key, "That certificate's key"},
       {"--tls-server-name", "NAME", &flags.tls_server_name, "Expect this name, not the address's"},
       {"--allow-cleartext-token", "", &flags.allow_cleartext_token,
        "Send the token without TLS, even beyond loopback"}}};
}

// Adds the flags that every command with a server has.
Command WithServer(Flags& flags, Use use, Command command) {
  if (command.sections.empty()) command.sections.push_back({"Options"});
  command.sections.front().arguments.push_back(Json(flags));
  if (use >= Use::kSendsFiles)
    command.sections.insert(command.sections.end(), {TextInput(flags), RawInput(flags)});
  command.sections.push_back(Server(flags, use));
  command.sections.push_back(Credentials(flags.credentials));
  return command;
}

Command Reduce(Flags& flags) {
  const Section options = {
      "Options",
      {Operations(flags),
       {"A", "", &flags.a, kInput, kRequired},
       {"B", "", &flags.b, "A second array; it is repeated along its axes of length 1"},
       Nan(flags, "default: propagate, but skip for text"),
       Ddof(flags),
       {"--as-float", "", &flags.as_float, "Give the sum of integers as a float"},
       ResultType(flags),
       Dequantize(flags),
       {"-o,--output", "OUT", &flags.output,
        "A .npy, .npz, .safetensors, .csv or .parquet file, or @name"},
       Ttl(flags)}};
  const Section groups = {
      "Groups",
      {{"--axis", "N[,N...]", &flags.axis, "Reduce these axes; -1 is the last"},
       {"--block", "N", &flags.block, "Reduce each run of N elements"},
       {"--offsets", "IN", &flags.offsets, "Reduce the rows from each offset to the next"},
       {"--keys", "IN", &flags.keys, "Reduce the rows that share an integer key"},
       {"--groups", "N", &flags.groups, "Keys are below N (default: the largest key + 1)"},
       {"--by", "COLUMN", &flags.by, "Reduce the rows that agree in this column of A"}}};
  const Section filters = {
      "Filters",
      {{"--rows", "START:STOP", &flags.rows, "Take these rows, as Python slices them"},
       {"--where", "IN", &flags.where, "Take the places where this array is not zero"},
       {"--where-min", "X", &flags.where_min, "Take those where it is at least X, instead"},
       {"--where-max", "X", &flags.where_max, "Take those where it is at most X, instead"}}};
  const Section order = {
      "Order statistics",
      {{"--q", "X[,X...]", &flags.q, "The quantiles, each from 0 to 1"},
       {"--bins", "N", &flags.bins, "The bins of a histogram (default 10)"},
       {"--range", "LO,HI", &flags.range, "Its first and last edge (default: the data's)"},
       {"--k", "N", &flags.k, "How many values topk gives"}}};
  return {"reduce",
          "Run operations on one array or two",
          {options, groups, filters, order, Tolerances(flags)},
          "Operations on one array:\n" + ListOps(false) + "Operations on two:\n" + ListOps(true) +
              kReduceFooter,
          RunReduce};
}

Command Query(Flags& flags) {
  const Section options = {
      "Options",
      {{"TABLE", "", &flags.a, "CSV, Parquet or Arrow, - for standard input, or @name", kRequired},
       {"AGGREGATES", "", &flags.ops, "Such as 'count(),sum(qty)'; with none, --by lists its keys"},
       {"--by", "COL[,COL...]", &flags.by, "Give a row for each combination of these columns"},
       {"--where", "CONDITION", &flags.conditions, "Such as 'qty > 3'; may be repeated"},
       TextRows(flags),
       Nan(flags, "default: propagate"),
       Ddof(flags),
       {"--as-float", "", &flags.as_float, "Give the sum of integers or decimals as a float"},
       TableFile(flags),
       Json(flags)}};
  Section server = Server(flags, Use::kCalls);
  server.arguments.push_back(Backend(flags));
  return {"query",
          "Aggregate a table's columns, by keys and under conditions",
          {options, Tolerances(flags), TextInput(flags), server, Credentials(flags.credentials)},
          kQueryFooter,
          RunQuery};
}

Command Describe(Flags& flags) {
  const Section options = {
      "Options",
      {{"FILE", "", &flags.list, kInput, kRequired},
       Match(flags),
       Exclude(flags),
       Dequantize(flags),
       {"--check-finite", "", &flags.check_finite, "Exit with 1 if there is a NaN or an infinity"},
       {"--only-bad", "", &flags.only_bad, "Show only the arrays that have one"},
       TextRows(flags),
       {"--plot", "", &flags.plot, "Add quartiles and a sparkline"},
       Nan(flags, "default: skip"),
       Ddof(flags),
       TableFile(flags)}};
  return {"describe",
          "Give statistics of each tensor or numeric column",
          {options},
          kDescribeFooter,
          RunDescribe};
}

Command Compare(Flags& flags) {
  const Section options = {"Options",
                           {{"A", "", &flags.a, kInput, kRequired},
                            {"B", "", &flags.b, "The reference", kRequired},
                            Match(flags),
                            Exclude(flags),
                            {"--strip-prefix", "P", &flags.strip_prefix,
                             "Take P off the start of names; may be repeated"},
                            Dequantize(flags),
                            {"--only-bad", "", &flags.only_bad, "Show only the pairs that fail"},
                            TextRows(flags),
                            Nan(flags, "default: propagate"),
                            TableFile(flags)}};
  Section mismatches = Tolerances(flags);
  mismatches.arguments.push_back(
      {"--ulps", "X", &flags.ulps, "Also let X units in the narrower type's last place pass"});
  const Section verdict = {
      "Verdict",
      {{"--max-mismatch-fraction", "X", &flags.max_mismatch_fraction,
        "Let this share of each pair's elements mismatch"},
       {"--min-cosine", "X", &flags.min_cosine,
        "Fail a pair whose cosine is below X; alone, it is the only test"},
       {"--allow-missing", "", &flags.allow_missing, "Let a name be on one side only"}}};
  return {"compare",
          "Compare two files, array by array",
          {options, mismatches, verdict},
          kCompareFooter,
          RunCompare};
}

Command Put(Flags& flags) {
  const Section options = {
      "Options",
      {{"NAME", "", &flags.name, "Letters, digits and characters of _-./:", kRequired},
       {"IN", "", &flags.a, kInput, kRequired},
       {"--table", "", &flags.table, "Keep all columns of CSV, Parquet or Arrow, as a table"},
       {"--append", "", &flags.append, "Add its rows to the table NAME"},
       {"--exclude", "GLOB", &flags.exclude, "Leave out the columns that match; may be repeated"},
       TextRows(flags),
       Ttl(flags)}};
  return {"put", "Keep an array or a table on a server, as @NAME", {options}, kPutFooter, RunPut};
}

Command Get(Flags& flags) {
  const Section options = {"Options",
                           {{"NAME", "", &flags.name, "A resident array or table", kRequired},
                            {"-o,--output", "OUT", &flags.output,
                             "A .npy, .npz, .safetensors, .csv, .parquet or raw .bin", kRequired}}};
  return {"get",
          "Save a resident array or table",
          {options},
          "Example:\n  warpfold get nodal -o nodal.npy",
          RunGet};
}

Command List(Flags& flags) {
  const Section options = {"Options", {{"PREFIX", "", &flags.name, "Only names that start so"}}};
  return {"ls",
          "List the resident arrays and tables",
          {options},
          "Example:\n  warpfold ls sales/",
          RunList};
}

Command Remove(Flags& flags) {
  const Section options = {"Options",
                           {{"NAME", "", &flags.list, "Resident arrays or tables", kRequired}}};
  return {"rm",
          "Remove resident arrays or tables",
          {options},
          "Example:\n  warpfold rm price shop",
          RunRemove};
}

Command Completion(Flags& flags) {
  const Section options = {"Options", {Choice({"SHELL", "", &flags.name, "Only bash"}, {"bash"})}};
  return {"completion",
          "Print the line that sets up completion in bash",
          {options},
          "Example, for ~/.bashrc:\n  eval \"$(warpfold completion)\"",
          RunCompletion};
}

}  // namespace

Command MakeRoot(Flags& flags) {
  return WithServer(flags, Use::kCalls,
                    {.name = "warpfold",
                     .summary = "Array reductions that give the same bits on any device.",
                     .footer = kRootFooter});
}

std::vector<Command> MakeCommands(Flags& flags) {
  const Command info = {"info",
                        "Show a server's version, device and limits",
                        {},
                        "Example:\n  warpfold info --server 127.0.0.1:50051",
                        RunInfo};
  const Command health = {"health",
                          "Exit with 0 if a server is serving",
                          {},
                          "Example:\n  warpfold health --timeout 5",
                          RunHealth};
  return {WithServer(flags, Use::kMayStartOne, Describe(flags)),
          WithServer(flags, Use::kMayStartOne, Compare(flags)),
          WithServer(flags, Use::kMayStartOne, Reduce(flags)),
          Query(flags),
          WithServer(flags, Use::kSendsFiles, Put(flags)),
          WithServer(flags, Use::kCalls, Get(flags)),
          WithServer(flags, Use::kCalls, List(flags)),
          WithServer(flags, Use::kCalls, Remove(flags)),
          WithServer(flags, Use::kCalls, info),
          WithServer(flags, Use::kCalls, health),
          Completion(flags)};
}

std::vector<std::string> LongFlags(const Command& command) {
  std::vector<std::string> names = {"--help"};
  for (const Section& section : command.sections) {
    for (const Argument& argument : section.arguments) {
      if (argument.name.starts_with('-')) {
        names.push_back(argument.name.substr(argument.name.find("--")));
      }
    }
  }
  return names;
}

}  // namespace warpfold::cli
