"""`depthloom models`."""

import typer


def models() -> None:
    """List the shipped models."""
    from depthloom.models.checkpoint import load_model, read_card, shipped_names, weights_path

    for name in shipped_names():
        network, card = load_model(name), read_card(weights_path(name))
        parameters = sum(parameter.numel() for parameter in network.parameters())
        typer.echo(f"{name}: {network.job}, {parameters / 1e6:.2f} M parameters")
        typer.echo(f"    {card['summary']}\n    Trained on {card['training_data']}.")
        for terms in card.get("terms", ()):
            typer.echo(f"    {terms}")
