import click


@click.command("schema")
@click.option("--settings", is_flag=True, help="Print the schema of abreast.yaml instead.")
def command(settings: bool) -> None:
    """Print the JSON Schema of a plan, for editors.

    \b
    Example:
      abreast schema > plan.schema.json
    \b
    Then start the plan with this line:
      # yaml-language-server: $schema=plan.schema.json
    """
    from abreast.plan.format import schema_text

    click.echo(schema_text(of_settings=settings), nl=False)
