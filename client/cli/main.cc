// The warpfold command. This is the only file that includes CLI11, which is slow to compile.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/completion.h"
#include "client/cli/exit_status.h"
#include "client/cli/output/terminal.h"
#include "client/src/status.h"
#include "kernels/types/float_mode.h"
#include "kernels/types/names.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

CLI::Option* AddArgument(CLI::App& app, const Argument& argument) {
  if (bool* const* on = std::get_if<bool*>(&argument.target)) {
    return app.add_flag(argument.name, **on, argument.help);
  }
  if (Flags::Text* const* text = std::get_if<Flags::Text*>(&argument.target)) {
    return app.add_option_function<std::string>(
        argument.name, [text = *text](const std::string& value) { *text = value; }, argument.help);
  }
  // A flag that may be repeated takes one value each time.
  auto* list = std::get<std::vector<std::string>*>(argument.target);
  return app.add_option(argument.name, *list, argument.help)
      ->allow_extra_args(!argument.name.starts_with('-'));
}

void AddCommand(CLI::App& app, const Command& command, bool in_help) {
  for (const Section& section : command.sections) {
    for (const Argument& argument : section.arguments) {
      AddArgument(app, argument)
          ->type_name(argument.value)
          ->required(argument.required)
          ->group(in_help ? section.heading : "");
    }
  }
  // Left unknown, this likely guess would have its value printed in the complaint.
  app.add_option_function<std::string>(
         "--token",
         [](const std::string&) {
           throw CLI::ValidationError("--token", "other users can see arguments; use --token-file");
         })
      ->group("")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.footer(command.footer);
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

std::string Suggest(std::string_view typed, const std::vector<std::string>& names) {
  return core::SuggestName(typed, std::vector<std::string_view>(names.begin(), names.end()));
}

std::vector<std::string> NamesOf(const std::vector<Command>& commands) {
  std::vector<std::string> names(commands.size());
  std::ranges::transform(commands, names.begin(), &Command::name);
  return names;
}

// `command` is the chosen one, or else the root.
absl::Status Complain(const CLI::App& app, const Command& command, const CLI::ParseError& error) {
  const std::string help = command.run != nullptr ? command.name + " --help" : "--help";
  const std::vector<std::string> flags = LongFlags(command);
  for (const std::string& word : app.remaining(true)) {
    if (!word.starts_with("--") || word == "--") continue;
    const std::string flag = word.substr(0, word.find('='));
    const std::string hint = Suggest(flag, flags);
    if (hint.ends_with('?')) return Invalid("unknown flag {}; {}", flag, hint);
    return Invalid("unknown flag {} (see warpfold {})", flag, help);
  }
  return Invalid("{} (see warpfold {})", error.what(), help);
}

absl::StatusOr<ExitStatus> Run(int argc, char** argv) {
  if (argc > 1 && argv[1] == kCompleteWord) return CompleteForBash(argc > 3 ? argv[3] : "");
  Flags flags;
  const Command root = MakeRoot(flags);
  const std::vector<Command> commands = MakeCommands(flags);
  CLI::App app(root.summary, root.name);
  app.set_version_flag("--version", "warpfold " WARPFOLD_VERSION);
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    AddCommand(*app.add_subcommand(command.name, command.summary)->group("Commands"), command,
               true);
  }
  AddCommand(app, root, false);
  const auto chosen = [&] {
    return std::ranges::find_if(
        commands, [&](const Command& command) { return app.got_subcommand(command.name); });
  };

  try {
    app.parse(ReversedArguments(argc, argv));
  } catch (const CLI::CallForHelp&) {
    return DoneIf(Print(app.help()));
  } catch (const CLI::CallForVersion&) {
    return DoneIf(Print(app.version() + "\n"));
  } catch (const CLI::ParseError& error) {
    if (chosen() != commands.end()) return Complain(app, *chosen(), error);
    const std::vector<std::string> words = app.remaining();
    if (words.empty() || words[0].starts_with('-')) return Complain(app, root, error);
    return Invalid("unknown command '{}'; {}", words[0], Suggest(words[0], NamesOf(commands)));
  }
  if (chosen() != commands.end()) return chosen()->run(flags);
  return Invalid("give a command, such as describe, compare or reduce (see warpfold --help)");
}

// If a standard descriptor is closed, the next file or pipe would take its number.
void ReserveStandardDescriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

// On any thread, and where an exception could not be caught.
void ReportNoMemory() {
  EraseStatusLine();
  std::fputs("warpfold: out of memory; ask for a smaller result, or raise the limit\n", stderr);
  std::_Exit(static_cast<int>(ExitStatus::kInputFault));
}

}  // namespace
}  // namespace warpfold::cli

int main(int argc, char** argv) {
  namespace cli = warpfold::cli;
  const warpfold::core::StandardFloatMode mode;  // Threads inherit it.
  cli::ReserveStandardDescriptors();
  // A write past the limit on file size then fails like any other, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_new_handler(cli::ReportNoMemory);
  try {
    const absl::StatusOr<cli::ExitStatus> outcome = cli::Run(argc, argv);
    return outcome.ok() ? static_cast<int>(*outcome) : cli::ReportError(outcome.status());
  } catch (const std::exception& error) {
    return cli::ReportError(absl::InternalError(error.what()));
  }
}
