"""What the user asks for. It loads no heavy library, so that `superred --help` is quick."""
