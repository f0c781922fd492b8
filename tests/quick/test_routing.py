import pytest

from ollaya.models.languages import route_by_script


@pytest.mark.parametrize(
    "state",
    [
        "Quero cancelar agora",
        "Gracias",
        "Necesito ayuda",
        "Ich will mein Geld",
        "Je veux annuler",
        "Non funziona",
        "Het werkt niet",
        "Siparişim gelmedi",
        "iade istiyorum",
        "Nie dziala",
        "Tolong batalkan pesanan",
        "Tôi muốn hủy",
        "Jag vill avbryta",
        "Где мой заказ?",
        "ab 中文",
        "キャンセル",
        "환불해 주세요",
        "أريد استرداد",
        "DEVOLUÇÃO URGENTE",
        {"subject": "order 12", "body": ["Je n'ai pas reçu ma commande"]},
    ],
)
def test_other_languages(state):
    assert route_by_script(state).key == "multilingual"


@pytest.mark.parametrize(
    "state",
    [
        "Where is my order?",
        "refund",
        "PANADERIA SOL MADRID ES",
        "CAFE DE LA PLAZA",
        "SKU-4471-ES",
        "maria_lopez92",
        "de.la.cruz@example.com",
        "I met José at the café in São Paulo",
        "Las Vegas",
        "I am on a plan",
        "42 !?",
        "",
        "The user wrote 你好 in the chat",
        {"¿qué pasó aquí?": "it broke", "n": 1},
        [[[[[[["Где мой заказ"]]]]]]],
    ],
)
def test_english_or_no_language(state):
    assert route_by_script(state).key in ("english", None)


def test_only_the_start_of_a_long_state_is_read():
    assert route_by_script("the order " * 400 + "заказ " * 5000).key == "english"
