// Finds array data in a message that is not parsed.
//
// These take only the usual encodings, and agree with the parser on those. With any other bytes,
// valid or not, they find nothing, and the message is left to the parser.

#ifndef WARPFOLD_SERVER_RPC_FIELDS_H_
#define WARPFOLD_SERVER_RPC_FIELDS_H_

#include <optional>
#include <vector>

#include "server/engine/payload.h"
#include "server/engine/request.h"

namespace warpfold::rpc {

// The content of a message that has just one field: of this number, and of bytes or a message.
std::optional<engine::Payload> FindOnlyField(engine::Payload message, int number);

// The chunk of a ReduceStreamRequest.
std::optional<engine::ChunkMessage> FindChunk(engine::Payload message);

struct BatchEntry {
  engine::Payload request;
  // Its `a.data`, if the request before it differs in no other byte.
  std::optional<engine::Payload> new_data;
};

// The requests of a ReduceBatchRequest, if it has at most `max_requests` and any has `new_data`.
std::vector<BatchEntry> FindRepeats(engine::Payload message, int max_requests);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_FIELDS_H_
