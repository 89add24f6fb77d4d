from hpcplane.sandbox.cloud import clients, registry, wire


def test_every_service_with_rules_is_known_by_the_name_that_signs_its_calls():
    """Or over HTTP its calls would go to moto, and past the rules."""
    session = clients.session()._session
    for service in registry.HANDLERS.keys() & set(session.get_available_services()):
        signed = session.get_service_model(service).signing_name
        assert wire._SIGNING_NAMES.get(signed, signed) == service
