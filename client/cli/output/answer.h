// The outcome of `reduce`, as tables and as JSON.

#ifndef WARPFOLD_CLIENT_CLI_OUTPUT_ANSWER_H_
#define WARPFOLD_CLIENT_CLI_OUTPUT_ANSWER_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/output/aligned_table.h"
#include "client/cli/output/json.h"
#include "client/cli/output/terminal.h"
#include "warpfold/result.h"

namespace warpfold::cli {

// What --by calls the groups.
struct Labels {
  std::string column;
  std::vector<Cell> cells;
};

struct Answer {
  // As they were named; at least one. The reply has WithParts(ops).
  std::vector<Op> ops;
  std::vector<double> q;
  std::optional<Labels> labels;
  Reply reply;
};

// Whether the results make one table. Each of topk and histogram has a table of its own.
bool FitsOneTable(std::span<const Op> ops);

// That table. It has a row for each group, or for each rank or bin of each group, and it refers to
// `answer`.
Table OneTable(const Answer& answer);

Json JsonLabels(const Labels& labels);
void PrintJson(const Answer& answer, Printer& printer);

// On a terminal it draws a histogram's bars, and leaves out the middle of a long or wide table of
// groups. It returns whether it left anything out.
bool PrintTables(const Answer& answer, Printer& printer);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OUTPUT_ANSWER_H_
