import pytest
import torch

from tidegraph.pipelines.models.rows import Rows, take


@pytest.mark.parametrize(("product", "width"), [("dots", 37), ("mix", 3)])
def test_rows_read_in_place_give_the_values_and_gradients_of_rows_copied(product, width):
    torch.manual_seed(0)
    table, places = torch.randn(6, 37, requires_grad=True), torch.randint(5, (4, 3))
    factor = torch.randn(4, 2, width).relu().transpose(0, 1).requires_grad_()
    taken = take(table, places.flatten()).unflatten(0, places.shape)
    results = [
        getattr(rows, product)(factor) for rows in (Rows(table[places]), Rows(table, places), Rows(taken))
    ]
    outer = torch.randn_like(results[0])
    plain, *others = ((result, *torch.autograd.grad(result, (table, factor), outer)) for result in results)
    for other in others:
        torch.testing.assert_close(other, plain)
