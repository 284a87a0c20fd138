// The warpfold command: its flags, its help, and its exit status.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/src/names.h"
#include "client/src/status.h"
#include "warpfold/request.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

constexpr const char* kReduceExamples = R"(
Examples:
  warpfold reduce sum,std,argmax model.safetensors:fc.weight
  warpfold reduce sse,mismatches a.npy b.npy --rtol 1e-5
  warpfold reduce mean,std table.npy --axis 0
  warpfold reduce sum forces.npy --keys elements.npy -o nodal.npy
  zcat samples.bin.gz | warpfold reduce mean - --dtype f32)";

// Wraps the names of the operations on one array, or of those on two.
std::string ListOps(bool two_arrays) {
  std::string list;
  std::string line = " ";
  for (const Op op : AllOps()) {
    if (NeedsTwoArrays(op) != two_arrays) continue;
    if (line.size() + Name(op).size() >= 78) list += std::exchange(line, " ") + "\n";
    line.append(" ").append(Name(op));
  }
  return list + line + "\n";
}

CLI::Option* AddOptional(CLI::App& app, const std::string& name, std::optional<std::string>& value,
                         const std::string& help) {
  return app.add_option_function<std::string>(
      name, [&value](const std::string& text) { value = text; }, help);
}

void AddCredentialFlags(CLI::App& app, CredentialFlags& flags) {
  const std::string group = "Credentials (or set WARPFOLD_CLIENT_TOKEN_FILE, and so on)";
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    AddOptional(app, name, value, help)->type_name(type)->group(group);
  };
  add("--token-file", flags.token_file, "FILE", "Send the first token in this file");
  app.add_flag("--tls", flags.tls, "Use TLS; each flag --tls-* implies it")->group(group);
  add("--tls-ca", flags.tls_ca, "FILE", "Trust these authorities in place of the system's");
  add("--tls-cert", flags.tls_cert, "FILE", "This client's certificate, for mutual TLS");
  add("--tls-key", flags.tls_key, "FILE", "That certificate's key");
  add("--tls-server-name", flags.tls_server_name, "NAME", "Expect this name, not the address's");
  app.add_flag("--allow-cleartext-token", flags.allow_cleartext_token,
               "Send the token without TLS, even beyond loopback")
      ->group(group);
  // Left unknown, this likely guess would have its value printed in the complaint.
  app.add_option_function<std::string>(
         "--token",
         [](const std::string&) {
           throw CLI::ValidationError("--token", "other users can see arguments; use --token-file");
         })
      ->group("")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void AddCommonFlags(CLI::App& app, CommonFlags& flags) {
  AddOptional(app, "--server", flags.server, "HOST:PORT or unix:PATH (or set WARPFOLD_SERVER)")
      ->type_name("ADDR");
  AddOptional(app, "--timeout", flags.timeout, "Give up after this long")->type_name("SECONDS");
  app.add_flag("--json", flags.json, "Print JSON");
  AddCredentialFlags(app, flags.credentials);
}

void AddReduceFlags(CLI::App& app, ReduceFlags& flags) {
  app.add_option("OPS", flags.ops, "Operations, joined by commas")->required()->type_name("");
  app.add_option_function<std::string>(
         "A", [&flags](const std::string& a) { flags.inputs.push_back(a); },
         "A .npy file, FILE.safetensors[:NAME], raw binary, or - for standard input")
      ->required()
      ->type_name("");
  app.add_option_function<std::string>(
         "B", [&flags](const std::string& b) { flags.inputs.push_back(b); },
         "A second array of the same shape")
      ->type_name("");
  AddOptional(app, "--axis", flags.axis, "Reduce these axes; negative ones count from the end")
      ->type_name("N[,N...]");
  AddOptional(app, "--block", flags.block, "Reduce each run of N elements")->type_name("N");
  AddOptional(app, "--offsets", flags.offsets, "Reduce the rows between each offset and the next")
      ->type_name("IN");
  AddOptional(app, "--keys", flags.keys, "Reduce the rows that share an integer key")
      ->type_name("IN");
  AddOptional(app, "--groups", flags.groups, "Keys are below N (default: the largest key + 1)")
      ->type_name("N");
  AddOptional(app, "-o,--output", flags.output, "Save one operation's result")
      ->type_name("OUT.npy");
  app.add_option("--nan", flags.nan, "propagate (the default), skip or error")->type_name("POLICY");
  app.add_option("--ddof", flags.ddof, "var, std and cov divide by n - N (default 0)")
      ->type_name("N");
  app.add_flag("--as-float", flags.as_float, "Give the sum of integers as a float");
  app.add_option("--rtol", flags.rtol, "Relative tolerance of mismatches (default 0)")
      ->type_name("X");
  app.add_option("--atol", flags.atol, "Absolute tolerance of mismatches (default 0)")
      ->type_name("X");
  app.add_flag("--equal-nan", flags.equal_nan, "Two NaNs match in mismatches");
  AddOptional(app, "--dtype", flags.dtype,
              "The type of raw little-endian input: f32, bf16, i64, ...")
      ->type_name("T");
  AddOptional(app, "--shape", flags.shape, "The shape of raw input; the first extent may be -1")
      ->type_name("N[,N...]");
  app.add_option("--backend", flags.backend,
                 "The private server's back end (or set WARPFOLD_BACKEND)")
      ->type_name("auto|cuda|cpu");
  app.footer("Operations on one array:\n" + ListOps(false) + "Operations on two:\n" +
             ListOps(true) + kReduceExamples);
}

// The arguments in the reverse order that CLI11 wants. It would take -:NAME for a flag.
std::vector<std::string> ReversedArguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    if (argument.starts_with("-:")) argument.replace(0, 1, "/dev/stdin");
  }
  return arguments;
}

absl::Status Run(int argc, char** argv) {
  CommonFlags common;
  ReduceFlags reduce_flags;
  CLI::App app("Exact array reductions: every result is the true value, rounded once.", "warpfold");
  app.set_version_flag("--version", "warpfold " WARPFOLD_VERSION);
  app.require_subcommand(0, 1);
  CLI::App* reduce = app.add_subcommand(
      "reduce", "Reduce one or two arrays; with no address, on a private server");
  CLI::App* info = app.add_subcommand("info", "Show a server's version, device and limits");
  CLI::App* health = app.add_subcommand("health", "Exit with 0 if a server is serving");
  AddReduceFlags(*reduce, reduce_flags);
  for (CLI::App* command : {&app, reduce, info, health}) AddCommonFlags(*command, common);

  try {
    app.parse(ReversedArguments(argc, argv));
  } catch (const CLI::CallForHelp&) {
    return Print(app.help());
  } catch (const CLI::CallForVersion&) {
    return Print(app.version() + "\n");
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    if (!chosen.empty()) {
      return Invalid("{} (see warpfold {} --help)", error.what(), chosen[0]->get_name());
    }
    if (app.remaining().empty() || app.remaining()[0].starts_with('-')) {
      return Invalid("{} (see warpfold --help)", error.what());
    }
    const std::vector<std::string_view> names = {"reduce", "info", "health"};
    return Invalid("unknown command '{}'; {}", app.remaining()[0],
                   internal::SuggestName(app.remaining()[0], names));
  }
  if (reduce->parsed()) return RunReduce(common, reduce_flags);
  if (info->parsed()) return RunInfo(common);
  if (health->parsed()) return RunHealth(common);
  return Invalid("give a command: reduce, info or health (see warpfold --help)");
}

// If a standard descriptor is closed, the next file or pipe would take its number.
void ReserveStandardDescriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

}  // namespace
}  // namespace warpfold::cli

int main(int argc, char** argv) {
  namespace cli = warpfold::cli;
  cli::ReserveStandardDescriptors();
  // A write past the limit on file size then fails like any other, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  absl::Status status;
  try {
    status = cli::Run(argc, argv);
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (status.ok()) return 0;
  return cli::ReportError(status);
}
