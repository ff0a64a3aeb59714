"""The routes beside the doors, which `docs/wire.md` lists."""
