#include "client/cli/commands/completion.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/result_file.h"
#include "client/formats/array_file.h"
#include "client/formats/io/unicode.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using Words = std::vector<std::string>;

// The names in a file that are safe to put on a command line as they are.
Words NamesIn(const std::string& path) {
  // Opening a pipe would wait, and opening a text file reads all of it.
  constexpr off_t kMostTextBytes = 16 << 20;
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || !(S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
    return {};
  const bool has_header = std::ranges::any_of(
      std::array{".safetensors", ".npz", ".parquet", ".pt", ".pth", ".bin", ".ckpt"},
      [&path](const char* extension) { return HasExtension(path, extension); });
  if (!has_header && info.st_size > kMostTextBytes) return {};
  const absl::StatusOr<formats::ArrayFile> file = formats::ArrayFile::Open(path);
  if (!file.ok()) return {};
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-/").find(c) != std::string_view::npos;
  };
  Words names;
  for (const formats::StoredArray& array : file->arrays()) {
    if (!array.name.empty() && std::ranges::all_of(array.name, plain)) names.push_back(array.name);
  }
  return names;
}

const Argument* FindFlag(const Command& command, const std::string& word) {
  for (const Section& section : command.sections) {
    for (const Argument& argument : section.arguments) {
      if (word.starts_with('-') && std::ranges::count(SplitList(argument.name), word) > 0) {
        return &argument;
      }
    }
  }
  return nullptr;
}

const Argument* FindPositional(const Command& command, size_t place) {
  for (const Argument& argument : command.sections.front().arguments) {
    if (!argument.name.starts_with('-') && place-- == 0) return &argument;
  }
  return nullptr;
}

Words After(const std::string& start, Words ends) {
  for (std::string& end : ends) end.insert(0, start);
  return ends;
}

// `before` is the words between the command's name and `word`.
Words Candidates(const Command& command, std::span<const std::string> before,
                 const std::string& word) {
  Words positionals;
  const Argument* argument = nullptr;  // A flag that still lacks its value.
  for (const std::string& earlier : before) {
    if (std::exchange(argument, nullptr) != nullptr) continue;
    const Argument* flag = FindFlag(command, earlier);
    if (flag != nullptr && !flag->value.empty()) argument = flag;
    if (flag == nullptr && !earlier.starts_with("--")) positionals.push_back(earlier);
  }
  if (argument == nullptr && word.starts_with('-')) return LongFlags(command);
  if (argument == nullptr) argument = FindPositional(command, positionals.size());
  if (argument != nullptr && !argument->choices.empty()) {
    return After(word.substr(0, word.rfind(',') + 1), argument->choices);
  }
  if (argument != nullptr && argument->name == "--by" && positionals.size() > 1) {
    return NamesIn(formats::SplitInputName(positionals[1]).path);
  }
  const formats::InputName input = formats::SplitInputName(word);
  return input.member ? After(input.path + ":", NamesIn(input.path)) : Words();
}

}  // namespace

Words Completions(const std::string& line) {
  Words words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (words.empty() || absl::ascii_isspace(line.back())) words.emplace_back();
  const std::string word = words.back();
  words.pop_back();

  Flags flags;
  const std::vector<Command> commands = MakeCommands(flags);
  const auto name = std::ranges::find_first_of(words, commands, {}, {}, &Command::name);
  Words candidates;
  if (name != words.end()) {
    const Command& command = *std::ranges::find(commands, *name, &Command::name);
    candidates = Candidates(command, std::span(name + 1, words.end()), word);
  } else if (word.starts_with('-')) {
    candidates = LongFlags(MakeRoot(flags));
  } else {
    for (const Command& command : commands) candidates.push_back(command.name);
  }
  std::erase_if(candidates, [&word](const std::string& whole) { return !whole.starts_with(word); });
  return candidates;
}

absl::StatusOr<ExitStatus> CompleteForBash(std::string_view typed) {
  std::string line = FlagOrVariable(std::nullopt, "COMP_LINE").value_or("");
  const absl::StatusOr<int64_t> point =
      ParseInteger("COMP_POINT", FlagOrVariable(std::nullopt, "COMP_POINT").value_or(""));
  if (point.ok()) line.resize(formats::BytesOfCharacters(line, *point));
  // Bash breaks words at a colon, and keeps what is before it.
  const size_t word_size = line.size() - (line.find_last_of(" \t") + 1);
  const size_t kept = word_size - std::min(word_size, typed.size());
  std::string text;
  for (const std::string& whole : Completions(line)) text += whole.substr(kept) + "\n";
  return DoneIf(Print(text));
}

absl::StatusOr<ExitStatus> RunCompletion(const Flags& flags) {
  if (flags.name.value_or("bash") != "bash") {
    return internal::Invalid("there is completion for bash, but not for '{}'", *flags.name);
  }
  return DoneIf(Print(fmt::format("complete -o default -o bashdefault -C 'warpfold {}' warpfold\n",
                                  kCompleteWord)));
}

}  // namespace warpfold::cli
