#include "tests/client/checkpoint_files.h"

#include "tests/client/files.h"

namespace warpfold::test {
namespace {

// What PyTorch 2.10 wrote.
constexpr char kTrainingPickle[] =
    "\200\002}q\000(X\005\000\000\000modelq\001ccollections\012OrderedDict\012q\002)Rq\003(X"
    "\001\000\000\000wq\004ctorch._utils\012_rebuild_parameter\012q\005ctorch._utils\012_rebuil"
    "d_tensor_v2\012q\006((X\007\000\000\000storageq\007ctorch\012FloatStorage\012q\010X\001"
    "\000\000\0000q\011X\003\000\000\000cpuq\012K\006tq\013QK\000K\002K\003\206q\014K\003K\001"
    "\206q\015\211h\002)Rq\016tq\017Rq\020\210h\002)Rq\021\207q\022Rq\023X\001\000\000\000tq"
    "\024h\006((h\007h\010h\011h\012K\006tq\025QK\000K\003K\002\206q\026K\001K\003\206q\027\211"
    "h\002)Rq\030tq\031Rq\032X\006\000\000\000columnq\033h\006((h\007h\010h\011h\012K\006tq\034"
    "QK\001K\002\205q\035K\003\205q\036\211h\002)Rq\037tq Rq!uX\011\000\000\000optimizerq\042}q"
    "#(X\005\000\000\000stateq$}q%K\000}q&X\004\000\000\000stepq'h\006((h\007ctorch\012LongStor"
    "age\012q(X\001\000\000\0001q)h\012K\001tq*QK\000))\211h\002)Rq+tq,Rq-ssX\006\000\000\000gr"
    "oupsq.]q/}q0X\002\000\000\000lrq1G\077\271\231\231\231\231\231\232sauX\002\000\000\000f8q2"
    "]q3ctorch._utils\012_rebuild_tensor_v3\012q4((h\007ctorch.storage\012UntypedStorage\012q5X"
    "\001\000\000\0002q6h\012K\002tq7QK\000K\002\205q8K\001\205q9\211h\002)Rq:ctorch\012float8_"
    "e4m3fn\012q;tq<Rq=aX\004\000\000\000argsq>cargparse\012Namespace\012q\077)\201q@}qAX\004"
    "\000\000\000seedqBK\001sbX\005\000\000\000epochqCK\003u.";

std::string PickledCounts(const std::vector<int64_t>& counts) {
  std::string tuple = "(";
  for (const int64_t count : counts) tuple += PickledInteger(count);
  return tuple + "t";
}

}  // namespace

std::string SafetensorsOf(const std::vector<PackedTensor>& tensors, const std::string& metadata) {
  std::string header = R"({"__metadata__": {)" + metadata + "}";
  std::string data;
  for (const PackedTensor& tensor : tensors) {
    header += ", \"" + tensor.name + R"(": {"dtype": ")" + tensor.dtype + R"(", "shape": [)" +
              tensor.shape + R"(], "data_offsets": [)" + std::to_string(data.size()) + ", ";
    data += tensor.bytes;
    header += std::to_string(data.size()) + "]}";
  }
  return Safetensors(header + "}", data);
}

std::string PickledText(const std::string& text) {
  return "X" + Packed<uint32_t>({static_cast<uint32_t>(text.size())}) + text;
}

std::string PickledInteger(int64_t value) { return "\x8a\x08" + Packed<int64_t>({value}); }

std::string PickledTensor(const TorchView& view) {
  const bool names_type = !view.type.ends_with("Storage");
  const std::string type = "ctorch\n" + view.type + "\n";
  return std::string("ctorch._utils\n_rebuild_tensor_v") + (names_type ? "3" : "2") + "\n((" +
         PickledText("storage") + (names_type ? "ctorch.storage\nUntypedStorage\n" : type) +
         PickledText(view.storage) + PickledText("cuda:0") + "K\x01tQ" +
         PickledInteger(view.offset) + PickledCounts(view.shape) + PickledCounts(view.strides) +
         "\x89}" + (names_type ? type : "") + "tR";
}

std::string PickledDict(const std::vector<std::pair<std::string, std::string>>& items) {
  std::string dict = "}(";
  for (const auto& [key, value] : items) dict += PickledText(key) + value;
  return dict + "u";
}

std::vector<ZipEntry> TorchMembers(const std::string& value,
                                   const std::vector<std::string>& storages) {
  std::vector<ZipEntry> members = {{"model/data.pkl", "\x80\x02" + value + "."}};
  for (size_t key = 0; key < storages.size(); ++key)
    members.push_back({"model/data/" + std::to_string(key), storages[key]});
  return members;
}

std::string TrainingValue() {
  return {kTrainingPickle + 2, sizeof kTrainingPickle - 4};  // Without its start and its stop.
}

std::string TrainingCheckpoint() {
  return Zip(TorchMembers(TrainingValue(),
                          {Packed<float>({0, 1, 2, 3, 4, 5}), Packed<int64_t>({7}), "\x38\xc0"}));
}

}  // namespace warpfold::test
