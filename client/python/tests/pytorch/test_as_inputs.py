"""PyTorch tensors as inputs."""

import numpy as np
import pytest
import torch

import oracle
import strategies
import warpfold

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", strategies.TYPES, ids=str)
def test_each_type_in_a_strided_layout(client, set_chunk_bytes, dtype, device):
    x = strategies.wild(3, (6, 5), dtype)
    tensor = torch.from_numpy(x.view(np.uint8)).to(device).view(getattr(torch, dtype.name))
    expected = oracle.reduce(x.T[1:, ::2], oracle.ONE_ARRAY, axis=1, as_float=True)
    for chunk_bytes in (1 << 20, 8):
        set_chunk_bytes(chunk_bytes)
        results = client.reduce(tensor.T[1:, ::2], oracle.ONE_ARRAY, axis=1, as_float=True)
        oracle.assert_matches(results, expected)


@pytest.mark.parametrize("device", DEVICES)
def test_a_parameter_against_its_bf16_copy(client, device):
    weight = torch.nn.Parameter(torch.linspace(-1, 1, 600_000, device=device))
    copy = weight.to(torch.bfloat16)
    gaps = (weight.double() - copy.double()).abs().detach().cpu().numpy()
    assert client.max_abs_diff(weight, copy) == gaps.max() > 0
    assert client.put("copy", copy).dtype == "bfloat16"
    np.testing.assert_array_equal(client.get("copy").astype("f4"), copy.detach().float().cpu())


def test_tensors_as_keys_filters_scalars_and_lazy_negations(client):
    x = torch.tensor([1.0, 2.0, 4.0])
    assert client.sum(x, keys=torch.tensor([1, 0, 1]), where=x > 1).tolist() == [2, 4]
    assert client.sum(torch.tensor(1.5, dtype=torch.bfloat16)) == 1.5
    assert client.sum(torch.tensor([1 + 2j]).conj().imag) == -2


@pytest.mark.parametrize("name", ["float64", "float32", "float16", "bfloat16"])
def test_pytorchs_types_name_the_results(client, name):
    assert client.mean(torch.tensor([1, 2]), dtype=getattr(torch, name)).dtype.name == name
    with pytest.raises(warpfold.InvalidArgumentError, match="bad dtype: int32 is not one of"):
        client.mean([1], dtype=torch.int32)


def test_tensors_that_are_refused(client):
    with pytest.raises(warpfold.InvalidArgumentError, match="complex64"):
        client.sum(torch.tensor([1j]))
    with pytest.raises(warpfold.InvalidArgumentError, match="dense"):
        client.sum(torch.eye(2).to_sparse())
